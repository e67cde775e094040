#include "conformance/reports/onnx_text.hpp"

#include <fmt/ranges.h>

#include <samewise/onnx/signature.hpp>

#include "conformance/cases/onnx_case.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/judge/numbers.hpp"
#include "conformance/reports/harm.hpp"

namespace samewise::conformance {
namespace {

constexpr size_t longest_call = 210;
constexpr size_t most_listed_values = 8;
constexpr size_t most_listed_nodes = 60;

std::string onnx_form_text(const std::string& type, const Shape& shape) {
  return fmt::format("{}[{}]", type, fmt::join(shape, ","));
}

bool is_written_out(const onnx::Weight& weight, int64_t most) {
  int64_t count = 1;
  for (const int64_t size : weight.shape) count *= size;
  return weight.dtype != 0 && count <= most;
}

std::string weight_text(const onnx::Weight& weight, int64_t most) {
  const std::string form = onnx_form_text(
      weight.dtype != 0 ? dtype_name(weight.dtype) : weight.foreign_type, weight.shape);
  return is_written_out(weight, most) ? form + "=" + flat_text(weight.constant.read()) : form;
}

// ONNX keeps a float attribute in f32.
std::string onnx_value_text(double x) { return number_text(SW_F32, x); }
std::string onnx_value_text(int64_t x) { return std::to_string(x); }
std::string onnx_value_text(const std::string& text) { return fmt::format("\"{:.40}\"", text); }
std::string onnx_value_text(const onnx::Weight& weight) {
  return weight_text(weight, most_listed_values);
}
std::string onnx_value_text(const onnx::Subgraph& /*body*/) { return "{...}"; }
std::string onnx_value_text(const onnx::ForeignAttribute& /*value*/) { return "..."; }
template <class T>
std::string onnx_value_text(const std::vector<T>& list) {
  if (list.size() > most_listed_values) return fmt::format("[{} values]", list.size());
  return fmt::format("[{}]",
                     fmt::join(list_of(list, [](const T& x) { return onnx_value_text(x); }), ", "));
}

std::vector<std::string> attribute_texts(const onnx::Node& node) {
  std::vector<std::string> texts;
  for (const auto& [name, value] : node.attributes) {
    const int64_t* number = std::get_if<int64_t>(&value);
    const bool is_type = number != nullptr && (name == "to" || name.ends_with("dtype"));
    const sw_dtype dtype = is_type ? onnx::dtype_of_element_type(*number) : 0;
    texts.push_back(name + "=" +
                    (dtype != 0
                         ? dtype_name(dtype)
                         : std::visit([](const auto& x) { return onnx_value_text(x); }, value)));
  }
  return texts;
}

// As its schema names it, unless its place says as much: that of the first, or of the B of Add.
std::string operand_label(const onnx::Node& node, size_t position, int64_t opset) {
  if (position == 0) return "";
  const onnx::Signature signature = onnx::signature_of(node, opset);
  if (position + (signature.is_variadic ? 1 : 0) >= signature.operands.size()) return "";
  const std::string& name = signature.operands[position].name;
  const auto is_optional = [](const auto& operand) { return operand.is_optional; };
  return name.size() > 1 || std::ranges::any_of(signature.operands, is_optional) ? name : "";
}

std::string graph_listing(const onnx::Definition& graph, const std::string& indent) {
  const auto ports = [](const std::vector<onnx::Port>& list) {
    const auto text = [](const onnx::Port& port) { return port.name + " " + port.type_text(); };
    return shortened(list_of(list, text), 12, ", ");
  };
  std::vector<std::string> lines;
  for (const auto& [name, weight] : graph.weights)
    lines.push_back(name + " " + weight_text(weight, 32));
  for (const onnx::Node& node : graph.nodes) {
    const std::vector<std::string> attributes = attribute_texts(node);
    lines.push_back(
        fmt::format("{} = {}{}{}{}({})", fmt::join(node.outputs, ", "), node.domain,
                    node.domain.empty() ? "" : ".", node.op_type,
                    attributes.empty() ? "" : fmt::format("<{}>", fmt::join(attributes, ", ")),
                    shortened(node.inputs, 24, ", ")));
    for (const auto& [name, value] : node.attributes) {
      if (const auto* body = std::get_if<onnx::Subgraph>(&value))
        lines.back() +=
            fmt::format("\n{}    {} = {}", indent, name, graph_listing(**body, indent + "    "));
    }
  }
  return fmt::format("({0}) => ({1}) {{\n{2}  {3}\n{2}}}", ports(graph.inputs),
                     ports(graph.outputs), indent,
                     shortened(lines, most_listed_nodes, "\n  " + indent));
}

}  // namespace

std::string flat_text(const Tensor& tensor) {
  const Tensor plain = tensor.plain();
  std::vector<std::string> elements;
  for (int64_t i = 0; i < plain.count(); ++i) elements.push_back(element_text(plain, i));
  return plain.rank() == 0 ? elements[0] : fmt::format("[{}]", fmt::join(elements, ", "));
}

std::optional<OnnxText> OnnxText::of(const Case& c, Spelling spelling) {
  constexpr int64_t most_exported_elements = int64_t{1} << 26;
  if (c.onnx_model.empty() && (spelling != Spelling::onnx || size_of(c) > most_exported_elements))
    return {};
  std::optional<onnx::Model> model = parsed_model_of(c);
  if (!model || model->outputs().size() != c.outputs.size()) return {};
  return OnnxText(std::move(*model), c);
}

OnnxText::OnnxText(onnx::Model model, const Case& c)
    : model_(std::move(model)),
      is_elementwise_(is_all_elementwise(c)),
      weights_(model_.definition().weights) {
  const Tensors inputs = c.inputs();
  for (size_t i = 0; i < std::min(inputs.size(), model_.inputs().size()); ++i)
    inputs_[model_.inputs()[i].name] = inputs[i];
  for (size_t i = 0; i < model_.nodes().size(); ++i) {
    const onnx::Node& node = model_.nodes()[i];
    for (const std::string& name : node.outputs) makers_[name] = i;
    if (node.op_type != "Constant" || node.attributes.size() != 1) continue;
    if (const auto* value = std::get_if<onnx::Weight>(&node.attributes.begin()->second))
      weights_[node.outputs.at(0)] = *value;
  }
}

std::string OnnxText::operand_text(const onnx::Node& node, size_t position,
                                   const std::optional<Element>& element, Limits limits) const {
  const std::string& name = node.inputs[position];
  const std::string label = operand_label(node, position, model_.definition().opset);
  const std::string keyword = label.empty() ? "" : label + "=";
  const std::string noun = !label.empty() ? label + " " : name.size() <= 12 ? name + " " : "";
  Tensor x;
  if (const auto input = inputs_.find(name); input != inputs_.end()) {
    x = input->second;
  } else if (const auto weight = weights_.find(name); weight != weights_.end()) {
    if (weight->second.dtype == 0) return noun + weight_text(weight->second, 0);
    x = weight->second.constant.read();
  } else {
    if (!makers_.contains(name)) return name;
    if (limits.depth == 0) return model_.nodes()[makers_.at(name)].op_type + "(...)";
    return keyword + node_text(model_.nodes()[makers_.at(name)], element,
                               {limits.depth - 1, limits.elements});
  }
  const bool lines_up = element && x.shape() == element->shape;
  if (lines_up || x.rank() == 0 || (element && x.count() == 1 && is_float(x.dtype()))) {
    const bool has_type = position == 0 && x.dtype() != SW_F32 && x.dtype() != SW_BOOL;
    return keyword + (has_type ? dtype_name(x.dtype()) + " " : "") +
           element_text(x.plain(), lines_up ? element->index : 0);
  }
  if (position > 0 && x.rank() == 1 && x.dtype() == SW_I64 && x.count() <= SW_MAX_RANK)
    return keyword + flat_text(x);
  const std::string form = noun + onnx_form_text(dtype_name(x.dtype()), x.shape());
  return x.count() > 0 && x.count() <= limits.elements ? form + "=" + flat_text(x) : form;
}

std::string OnnxText::node_text(const onnx::Node& node, const std::optional<Element>& element,
                                Limits limits) const {
  std::vector<std::string> parts;
  size_t length = 0;
  for (size_t i = 0; i < node.inputs.size() && length <= longest_call; ++i) {
    if (node.inputs[i].empty()) continue;
    parts.push_back(operand_text(node, i, element, limits));
    length += parts.back().size() + 2;
    if (length > longest_call && i + 1 < node.inputs.size()) parts.emplace_back("...");
  }
  // An export ends in an Identity where an output is also something else.
  if (node.op_type == "Identity" && model_.nodes().size() > 1 && parts.size() == 1) return parts[0];
  const std::vector<std::string> attributes = attribute_texts(node);
  if (!attributes.empty()) parts.push_back(shortened(attributes, 12, ", "));
  return fmt::format("{}({})", node.op_type, fmt::join(parts, ", "));
}

std::string OnnxText::call(size_t output, const std::optional<Element>& element) const {
  const std::string& name = model_.outputs().at(output).name;
  if (!makers_.contains(name)) return name;
  std::string text;
  for (const Limits limits : {Limits{6, 6}, {6, 2}, {6, 0}, {3, 0}, {2, 0}, {1, 0}, {0, 0}}) {
    text = node_text(model_.nodes()[makers_.at(name)], element, limits);
    if (text.size() <= longest_call) break;
  }
  return text;
}

size_t OnnxText::result_number(size_t output) const {
  const std::string& name = model_.outputs().at(output).name;
  if (!makers_.contains(name)) return 0;
  const onnx::Names& results = model_.nodes()[makers_.at(name)].outputs;
  return std::ranges::find(results, name) - results.begin();
}

std::string OnnxText::listing() const {
  std::string text = fmt::format("opset {}", model_.definition().opset);
  for (const auto& [domain, opset] : model_.definition().domains)
    text += fmt::format(", {} {}", domain, opset);
  return text + "\n" + graph_listing(model_.definition(), "");
}

}  // namespace samewise::conformance
