// Listing all that a model uses and the importer lacks.
#include <fmt/ranges.h>

#include "import/families.hpp"
#include "trace/interpreter.hpp"

namespace samewise::onnx {
namespace {

using UnsupportedUses = std::map<std::string, Names>;

void find_unsupported(const Block& block, const std::string& within, UnsupportedUses& uses) {
  const auto add = [&](const std::string& feature, const std::string& name) {
    uses[feature].push_back('"' + name + '"' + within);
  };
  for (const Instruction& instruction : block.instructions) {
    const Node& node = *instruction.node;
    if (!instruction.is_supported()) {
      const bool has_other_form =
          find_lowering(node) != nullptr || find_interpreted_op(node) != nullptr;
      add("op " + (node.domain.empty() ? "" : node.domain + ".") + node.op_type +
              (has_other_form ? " in opset " + std::to_string(block.opset) : ""),
          node.name);
    }
    for (const auto& [name, attribute] : node.attributes) {
      const auto* weight = std::get_if<Weight>(&attribute);
      if (weight != nullptr && weight->dtype == 0 && !instruction.is_constant) {
        add("type " + weight->foreign_type, node.name);
      }
    }
    for (const auto& body : instruction.bodies)
      find_unsupported(*body, " in \"" + node.name + '"', uses);
  }
  for (const auto& [name, weight] : block.definition.weights) {
    if (weight.dtype == 0 && packed_bits(weight) == 0) add("type " + weight.foreign_type, name);
  }
}

}  // namespace

std::string unsupported_text(const Block& block) {
  UnsupportedUses uses;
  find_unsupported(block, "", uses);
  for (const Port& input : block.definition.inputs) {
    if (input.dtype == 0) uses["type " + input.foreign_type].push_back('"' + input.name + '"');
  }
  for (const Port& output : block.definition.outputs) {
    if (output.dtype != 0 || output.foreign_type.empty() || output.foreign_type == "UNDEFINED" ||
        output.is_sequence()) {
      continue;
    }
    uses["type " + output.foreign_type].push_back('"' + output.name + '"');
  }
  constexpr size_t most_names = 8;
  std::string text;
  for (const auto& [feature, names] : uses) {
    const auto shown = std::span(names).first(std::min(names.size(), most_names));
    text += fmt::format("\n  {}, at {}", feature, fmt::join(shown, ", "));
    if (names.size() > most_names) text += fmt::format(" and {} more", names.size() - most_names);
  }
  return text;
}

}  // namespace samewise::onnx
