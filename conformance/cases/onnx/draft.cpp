#include "conformance/cases/onnx/draft.hpp"

#include <samewise/onnx/model.hpp>

namespace samewise::conformance::onnx_text {
namespace {

Numbers values_in(const Variant& variant, const Names& expressions) {
  return list_of(expressions, [&](const std::string& text) { return value_of(variant, text); });
}

// From "T[N,3] x uniform -1 1 and nan".
TensorLine tensor_line(const Variant& variant, const std::string& role, const std::string& text) {
  const auto [type, after_type] = halves(text, "[");
  const auto [sizes, after_sizes] = halves(after_type, "]");
  const auto [name, after_name] = halves(after_sizes, " ");
  if (name.empty()) refuse("\"{}\" is not TYPE[SIZES] NAME DATA", text);
  const auto [data, extras] = halves(" " + after_name, " and ");
  const auto [kind, arguments] = halves(data, " ");

  TensorLine tensor{.role = role, .name = name, .type = type_named(variant, type), .data = kind};
  tensor.arguments = values_in(variant, items(arguments, kind == "=" ? "," : " "));
  tensor.extras = values_in(variant, items(extras, ","));
  tensor.size_texts = items(sizes, ",");
  for (const std::string& size : tensor.size_texts) {
    const double value =
        size == "*" ? static_cast<double>(tensor.arguments.size()) : value_of(variant, size);
    if (!(value >= 0 && value < INT32_MAX)) refuse("{} would have a size of {}", name, value);
    tensor.shape.push_back(static_cast<int64_t>(value));
  }
  return tensor;
}

// An attribute of the base is left out of the versions that lack it.
std::string attribute_list(const Variant& variant) {
  const onnx::OpVersion* version = variant.version();
  std::string list;
  for (const Choice& choice : variant.entry->choices) {
    if (!choice.is_attribute) continue;
    if (version != nullptr && !version->attributes.contains(choice.name)) continue;
    const std::string text = substituted(variant, variant[choice.name].text);
    if (text == no_attribute) continue;
    list += fmt::format("{}{}{} = {}", list.empty() ? "" : ", ", choice.name,
                        text == "[]" ? ": ints" : "", text);
  }
  return list;
}

}  // namespace

Draft draft_of(const Variant& variant) {
  Draft draft{.attributes = attribute_list(variant)};
  for (const Line& line : variant.entry->lines) {
    if (!variant.meets(line.conditions)) continue;
    const std::string text = trimmed(substituted(variant, line.text));
    const auto [keyword, rest] = keyword_and_rest(text);
    if (keyword == "input" || keyword == "weight" || keyword == "default") {
      TensorLine tensor = tensor_line(variant, keyword, rest);
      if (std::ranges::count(draft.tensors, tensor.name, &TensorLine::name) != 0) {
        refuse("there are two tensors \"{}\"", tensor.name);
      }
      const std::string role = variant.label_of(tensor.name + "_is");
      if (role == "input" || role == "constant") tensor.role = role == "input" ? role : "weight";
      draft.tensors.push_back(std::move(tensor));
    } else if (keyword == "output" || keyword == "symbolic") {
      Names& list = keyword == "output" ? draft.outputs : draft.symbolic;
      for (const std::string& name : items(rest)) list.push_back(name);
    } else if (keyword == "earlier") {
      draft.earlier_calls.push_back(
          list_of(items(rest), [](const std::string& size) { return halves(size, "="); }));
    } else {
      draft.nodes += text + "\n";
    }
  }
  return draft;
}

std::vector<onnx::Node> written_nodes(const Variant& variant, const Draft& draft) {
  return onnx::parse_nodes(draft.nodes, whole_number(variant["opset"].text));
}

onnx::Node& tested_node(const Entry& entry, std::vector<onnx::Node>& nodes) {
  for (onnx::Node& node : nodes) {
    if (node.op_type == entry.op_type && node.domain == entry.domain) return node;
  }
  refuse("no node is a {}", entry.op());
}

Names tensors_read_by(const std::vector<onnx::Node>& nodes) {
  Names names;
  for (const onnx::Node& node : nodes) {
    for (std::string& name : onnx::tensors_read_by(node)) names.push_back(std::move(name));
  }
  return names;
}

}  // namespace samewise::conformance::onnx_text
