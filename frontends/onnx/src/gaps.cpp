#include "gaps.hpp"

#include "import/families.hpp"
#include "trace/routine.hpp"

namespace samewise::onnx {
namespace {

using Gaps = std::map<std::string, Names>;

void find_gaps(const Plan& plan, const std::string& within, Gaps& gaps) {
  const auto add = [&](const std::string& gap, const std::string& name) {
    gaps[gap].push_back('"' + name + '"' + within);
  };
  for (const Step& step : plan.steps) {
    const Node& node = *step.node;
    if (!step.is_supported()) {
      const bool has_other_form = find_lowering(node) != nullptr || find_routine(node) != nullptr;
      add("op " + (node.domain.empty() ? "" : node.domain + ".") + node.op_type +
              (has_other_form ? " in opset " + std::to_string(plan.opset) : ""),
          node.name);
    }
    for (const auto& [name, attribute] : node.attributes) {
      const auto* weight = std::get_if<Weight>(&attribute);
      if (weight != nullptr && weight->dtype == 0 && !step.is_fixed) {
        add("type " + weight->foreign_type, node.name);
      }
    }
    for (const auto& body : step.bodies) find_gaps(*body, " in \"" + node.name + '"', gaps);
  }
  for (const auto& [name, weight] : plan.definition.weights) {
    if (weight.dtype == 0 && packed_bits(weight) == 0) add("type " + weight.foreign_type, name);
  }
}

}  // namespace

std::string gaps_text(const Plan& plan) {
  Gaps gaps;
  find_gaps(plan, "", gaps);
  for (const Port& input : plan.definition.inputs) {
    if (input.dtype == 0) gaps["type " + input.foreign_type].push_back('"' + input.name + '"');
  }
  for (const Port& output : plan.definition.outputs) {
    if (output.dtype != 0 || output.foreign_type.empty() || output.foreign_type == "UNDEFINED" ||
        output.is_sequence()) {
      continue;
    }
    gaps["type " + output.foreign_type].push_back('"' + output.name + '"');
  }
  constexpr size_t most_names = 8;
  std::string text;
  for (const auto& [gap, names] : gaps) {
    text += "\n  " + gap + ", at ";
    for (size_t i = 0; i < std::min(names.size(), most_names); ++i) {
      text += (i == 0 ? "" : ", ") + names[i];
    }
    if (names.size() > most_names) {
      text += " and " + std::to_string(names.size() - most_names) + " more";
    }
  }
  return text;
}

}  // namespace samewise::onnx
