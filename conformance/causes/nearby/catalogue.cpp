#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {
namespace {

std::string ordinal_text(int64_t place) {
  constexpr const char* words[] = {"first", "second", "third", "fourth", "fifth", "sixth"};
  return place < std::ssize(words) ? words[place] : fmt::format("{}th", place + 1);
}

}  // namespace

bool has_part(std::string_view word, std::string_view part) { return word.find(part) != word.npos; }

bool is_among(std::string_view word, std::string_view words) {
  for (size_t start = 0; start < words.size();) {
    const size_t end = std::min(words.find(' ', start), words.size());
    if (words.substr(start, end - start) == word) return true;
    start = end + 1;
  }
  return false;
}

bool acts_as_attribute(const NodeFacts& n, size_t operand) {
  if (!n.has(operand) || n.operands[operand].rank() > 1) return false;
  if (n.operands[operand].count() > 2 * SW_MAX_RANK) return false;
  if (n.is("Resize Upsample")) return operand > 0;
  return n.is("ConstantOfShape") ||
         is_among(n.role(operand),
                  "axes axis starts ends steps pads shape split repeats K sizes size depth M "
                  "frame_step frame_length dft_length image_shape block_shape output_shape "
                  "total_sequence_length");
}

std::string Edit::sentence() const {
  const auto& [a, b, c, d] = arguments;
  return fmt::format(fmt::runtime(find_cause(cause)->text), a, b, c, d);
}

bool NodeFacts::is(std::string_view op_types) const { return is_among(node.op_type, op_types); }

int64_t NodeFacts::integer(const std::string& attribute, int64_t absent) const {
  const auto found = node.attributes.find(attribute);
  const auto* value =
      found != node.attributes.end() ? std::get_if<int64_t>(&found->second) : nullptr;
  return value != nullptr ? *value : absent;
}

Ints NodeFacts::integers(const std::string& attribute) const {
  const auto found = node.attributes.find(attribute);
  const auto* value = found != node.attributes.end() ? std::get_if<Ints>(&found->second) : nullptr;
  return value != nullptr ? *value : Ints();
}

std::string NodeFacts::role(size_t operand) const {
  const size_t named = signature.operands.size() - (signature.is_variadic ? 1 : 0);
  const bool has_name = operand < named && signature.operands[operand].name != "operand";
  return has_name ? signature.operands[operand].name : "";
}

std::string NodeFacts::result_text(size_t result) const {
  const bool is_named =
      results.size() <= signature.results.size() && signature.results[result] != "result";
  return owner +
         (is_named ? "`" + signature.results[result] + "`" : fmt::format("result {}", result));
}

std::optional<size_t> NodeFacts::operand_named(std::string_view roles) const {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (has(i) && is_among(role(i), roles)) return i;
  }
  return std::nullopt;
}

Catalogue::Catalogue(const Program& of) : program(of) {
  const std::vector<onnx::Node>& all = program.definition().nodes;
  const auto value = [&](const std::string& name) { return program.value(name); };
  const bool is_alone =
      std::ranges::count(all, "Constant", &onnx::Node::op_type) + 1 == std::ssize(all);
  for (size_t i = 0; i < all.size(); ++i) {
    const std::string& op = all[i].op_type;
    if (op == "Constant") continue;
    const int64_t place =
        std::ranges::count(all.begin(), all.begin() + i, op, &onnx::Node::op_type);
    const bool is_unique = std::ranges::count(all, op, &onnx::Node::op_type) == 1;
    const std::string name = is_unique ? "the " + op : "the " + ordinal_text(place) + " " + op;
    nodes.push_back({i, all[i], onnx::signature_of(all[i], program.definition().opset), name,
                     is_alone ? "" : (is_unique ? op : name) + "'s ", list_of(all[i].inputs, value),
                     list_of(all[i].outputs, value)});
  }
}

const NodeFacts* Catalogue::maker_of(const std::string& tensor) const {
  const auto found = std::ranges::find_if(
      nodes, [&](const NodeFacts& n) { return std::ranges::count(n.node.outputs, tensor) != 0; });
  return found != nodes.end() && !tensor.empty() ? &*found : nullptr;
}

bool Catalogue::is_constant(const std::string& tensor) const {
  return !tensor.empty() && maker_of(tensor) == nullptr &&
         std::ranges::count(program.definition().inputs, tensor, &onnx::Port::name) == 0;
}

std::string Catalogue::operand_text(const NodeFacts& n, size_t operand) const {
  const bool is_only_constant =
      n.is("Add Sub Mul Div Pow Min Max Sum Mod") && is_constant(n.node.inputs[operand]) &&
      std::ranges::count_if(n.node.inputs, [&](const auto& name) { return is_constant(name); }) ==
          1;
  const std::string owner = n.owner.empty() ? "its " : n.owner;
  if (is_only_constant) return owner + (n.is("Pow") && operand == 1 ? "exponent" : "constant");
  if (n.role(operand).empty()) return owner + ordinal_text(operand) + " operand";
  return n.owner + "`" + n.role(operand) + "`";
}

std::string Catalogue::tensor_text(const std::string& tensor) const {
  if (const NodeFacts* maker = maker_of(tensor)) {
    const onnx::Names& names = maker->node.outputs;
    const std::string which = ordinal_text(std::ranges::find(names, tensor) - names.begin()) + " ";
    return fmt::format("the {}result of {}", names.size() > 1 ? which : "", maker->name);
  }
  for (const NodeFacts& n : nodes) {
    const auto found = std::ranges::find(n.node.inputs, tensor);
    if (found != n.node.inputs.end()) return operand_text(n, found - n.node.inputs.begin());
  }
  return "an input";
}

Edit& Catalogue::offer(Stage stage, const char* cause, std::array<std::string, 4> arguments,
                       Edit::Apply apply) {
  std::string key = fmt::format("{} {}", cause, fmt::join(arguments, " "));
  key.erase(key.find_last_not_of(' ') + 1);
  return edits.emplace_back(
      Edit{std::move(key), cause, std::move(arguments), std::move(apply), stage});
}

Edits edits_of(const Program& program) {
  Catalogue catalogue(program);
  for (const auto offer : {offer_merges, offer_omissions, offer_settings, offer_siblings,
                           offer_structures, offer_bodies, offer_operands, offer_misplacements,
                           offer_requantisations, offer_rewirings}) {
    offer(catalogue);
  }
  std::ranges::stable_sort(catalogue.edits, {},
                           [](const Edit& edit) { return std::pair(edit.stage, edit.simplicity); });
  return std::move(catalogue.edits);
}

}  // namespace samewise::conformance::nearby
