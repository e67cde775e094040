#include "conformance/conversion/causes/part.hpp"

#include <set>

namespace samewise::conformance::conversion::causes {
namespace {

Part needed_for(Part part, const onnx::Names& outputs) {
  part.outputs = outputs;
  part.prune();
  return part;
}

onnx::Model model_of(const Part& part) {
  onnx::Definition definition{.opset = part.opset,
                              .weights = part.weights,
                              .nodes = part.nodes,
                              .domains = part.source->model().definition().domains};
  definition.domains.emplace("com.microsoft", 1);
  for (const auto& [name, value] : part.inputs) definition.inputs.push_back({name, value.dtype()});
  for (const std::string& name : part.outputs) definition.outputs.push_back({name});
  for (onnx::Node& node : definition.nodes) {
    for (std::string& name : node.outputs) {
      if (part.inputs.contains(name)) name += " (replaced)";
    }
  }
  return part.source->model().with_definition(std::move(definition));
}

Tensors input_values(const Part& part) {
  return list_of(part.inputs, [](const auto& input) { return input.second; });
}

}  // namespace

Part Part::cut(const SteppedModel& source, const NodeSet& nodes) {
  onnx::Definition definition = source.split().cut(nodes);
  Part part{&source, definition.opset, std::move(definition.nodes), std::move(definition.weights)};
  for (const onnx::Port& port : definition.inputs) part.inputs[port.name] = {};
  return part;
}

Tensors Part::compute(const onnx::Names& tensors) const {
  TensorsByName known;
  onnx::Names open;
  for (const std::string& name : tensors) {
    const Tensor given = inputs.contains(name) ? inputs.at(name) : constant(name);
    if (known.emplace(name, given).second && !given) open.push_back(name);
  }
  if (!open.empty()) {
    const Part needed = needed_for(*this, open);
    const Tensors results = source->engine().run(model_of(needed), input_values(needed));
    for (size_t i = 0; i < open.size(); ++i) known[open[i]] = results.at(i);
  }
  return list_of(tensors, [&](const std::string& name) { return known.at(name); });
}

Tensors Part::run() const {
  Tensors results = compute(outputs);
  for (size_t i = 0; i < forms.size(); ++i) {
    if (results[i].shape() != forms[i].converted_form.shape) nearby::does_not_apply();
    results[i] = forms[i].as_original(results[i]);
  }
  return results;
}

onnx::Trace Part::trace() const {
  return model_of(*this).trace(input_values(*this), as_one_case({}));
}

Shapes Part::shapes() const {
  Shapes all;
  for (const auto& [name, value] : inputs) all[name] = value.shape();
  for (const auto& [name, weight] : weights) all[name] = weight.shape;
  if (nodes.empty()) return all;
  const onnx::Trace traced = trace();
  for (const auto& [name, value] : traced.values) all[name] = value.shape();
  return all;
}

Tensor Part::constant(const std::string& tensor) const {
  const auto found = weights.find(tensor);
  if (found == weights.end() || found->second.dtype == 0) return {};
  return found->second.constant.read();
}

Tensor Part::constant(const onnx::Node& node, size_t operand) const {
  return constant(operand_of(node, operand));
}

const onnx::Node* Part::maker(const std::string& tensor) const {
  const auto found = std::ranges::find_if(
      nodes, [&](const onnx::Node& node) { return std::ranges::count(node.outputs, tensor) > 0; });
  return found != nodes.end() && !tensor.empty() ? &*found : nullptr;
}

std::vector<size_t> Part::readers(const std::string& tensor) const {
  std::vector<size_t> found;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (std::ranges::count(nodes[i].inputs, tensor) > 0) found.push_back(i);
  }
  return found;
}

int64_t Part::count_like(const onnx::Node& node) const {
  return std::ranges::count(nodes, family_of(node), family_of);
}

std::string Part::role(const onnx::Node& node, size_t operand) const {
  const onnx::Signature signature = onnx::signature_of(node, opset);
  const bool has_name = operand + (signature.is_variadic ? 1 : 0) < signature.operands.size();
  return has_name ? signature.operands[operand].name : "";
}

std::string Part::describe(const std::string& node) const {
  const std::vector<onnx::Node>& all = source->model().nodes();
  const auto found = std::ranges::find(all, node, &onnx::Node::name);
  return found != all.end() ? onnx::describe(*found) : "\"" + node + "\"";
}

std::string Part::add(const Tensor& weight) {
  std::string name = fmt::format("constant {}", weights.size());
  while (weights.contains(name)) name += '\'';
  weights[name] = onnx::Weight::of(weight);
  return name;
}

void Part::set_operand(size_t node, size_t operand, const std::string& tensor) {
  onnx::Names& names = nodes[node].inputs;
  names.resize(std::max(names.size(), operand + 1));
  names[operand] = tensor;
  while (!names.empty() && names.back().empty()) names.pop_back();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it may be one of the names that change.
void Part::redirect(const std::string from, const std::string& to) {
  for (onnx::Node& node : nodes) std::ranges::replace(node.inputs, from, to);
  std::ranges::replace(outputs, from, to);
}

void Part::prune() {
  std::set<std::string> needed(outputs.begin(), outputs.end());
  const auto is_wanted = [&](const std::string& name) {
    return needed.contains(name) && !inputs.contains(name);
  };
  for (size_t i = nodes.size(); i-- > 0;) {
    if (std::ranges::none_of(nodes[i].outputs, is_wanted)) {
      nodes.erase(nodes.begin() + static_cast<int64_t>(i));
      continue;
    }
    for (const std::string& name : onnx::tensors_read_by(nodes[i])) needed.insert(name);
  }
  const auto is_unread = [&](const auto& entry) { return !needed.contains(entry.first); };
  std::erase_if(weights, is_unread);
  std::erase_if(inputs, is_unread);
}

Part Part::without_identities() const {
  Part part = *this;
  for (const onnx::Node& node : part.nodes) {
    if (!is_among(node.op_type, "Identity Dropout")) continue;
    part.redirect(node.outputs[0], std::string(node.inputs[0]));
  }
  part.prune();
  return part;
}

std::string family_of(const onnx::Node& node) {
  return node.op_type.substr(node.op_type.starts_with("Fused") ? 5 : 0);
}

bool is_product(const onnx::Node& node) {
  return is_among(family_of(node), "Conv ConvTranspose Gemm MatMul");
}

std::string operand_of(const onnx::Node& node, size_t operand) {
  return operand < node.inputs.size() ? node.inputs[operand] : "";
}

int64_t integer_of(const onnx::Node& node, std::string_view attribute, int64_t absent) {
  const auto found = node.attributes.find(attribute);
  const auto* x = found != node.attributes.end() ? std::get_if<int64_t>(&found->second) : nullptr;
  return x != nullptr ? *x : absent;
}

double real_of(const onnx::Node& node, std::string_view attribute, double absent) {
  const auto found = node.attributes.find(attribute);
  const auto* x = found != node.attributes.end() ? std::get_if<double>(&found->second) : nullptr;
  return x != nullptr ? *x : absent;
}

Range Range::of(const Numbers& numbers) {
  Range range{infinity, -infinity};
  for (const double x : numbers) {
    if (std::isfinite(x)) range = {std::min(range.low, x), std::max(range.high, x)};
  }
  return range.low <= range.high ? range : Range{};
}

std::optional<Range> bounds_of(const Part& part, const onnx::Node& node) {
  const auto number = [&](size_t operand, double absent) {
    const Tensor x = part.constant(node, operand);
    return x && x.count() == 1 ? numbers_of(x)[0] : absent;
  };
  if (node.op_type == "Relu") return Range{0, infinity};
  if (node.op_type == "Clip") {
    return Range{number(1, real_of(node, "min", -infinity)),
                 number(2, real_of(node, "max", infinity))};
  }
  const double bound = is_among(node.op_type, "Min Max") ? number(1, not_a_number) : not_a_number;
  if (std::isnan(bound)) return std::nullopt;
  return node.op_type == "Min" ? Range{-infinity, bound} : Range{bound, infinity};
}

}  // namespace samewise::conformance::conversion::causes
