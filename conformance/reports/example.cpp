// One line that shows a fault: "round(2.5) gave 3, expected 2".
#include <fmt/ranges.h>

#include <samewise/onnx/model.hpp>

#include "conformance/causes/edits.hpp"
#include "conformance/judge/numbers.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

constexpr size_t longest_expression = 160;

// ", axis=1" and the like, without which nobody could check the example. The cause says which
// rounding was asked, and in a graph only the axes fit on the line.
std::string attributes_text(const Case& c, const Node& node) {
  const bool is_elementwise = (node.info().traits & SW_TRAIT_ELEMENTWISE) != 0;
  std::string text;
  for (const Attribute& attribute : node.attributes) {
    const std::string& name = attribute.name;
    const bool is_integer = std::holds_alternative<int64_t>(attribute.value);
    const bool is_shown = is_elementwise           ? !is_integer
                          : computing_nodes(c) > 1 ? name == "axis" || name == "axes"
                                                   : name != "reduction" && name != "result_type";
    if (is_shown) text += fmt::format(", {}={}", name, attribute_text(node, attribute, 7));
  }
  return text;
}

// The one ONNX op that the case's nodes are the lowering of, or "".
std::string lowered_op(const Case& c) {
  if (c.onnx_model.empty() || c.nodes.size() < 2) return "";
  if (c.id.starts_with("onnx/")) return c.id.substr(c.id.find('/', 5) + 1);
  if (computing_nodes(c) < 2) return "";
  const onnx::Model model = onnx::Model::parse(c.onnx_model, c.id);
  return model.nodes().size() == 1 ? model.nodes()[0].op_type : "";
}

// Writes the value as nested calls. Where they are all elementwise, it shows only `element`.
std::string expression(const Judge& judge, const Case& c, Ref ref, std::optional<int64_t> element,
                       int depth = 0) {
  if (ref.is_source()) {
    const Tensor& tensor = c.sources[ref.index].tensor;
    return element ? element_text(tensor, *element) : tensor_text(tensor);
  }
  const Node& node = c.nodes[ref.node];
  // The user wrote the ONNX op, and a runner saw none of the nodes that it is lowered to.
  if (const std::string op = depth == 0 ? lowered_op(c) : ""; !op.empty()) {
    std::vector<std::string> inputs;
    for (const Tensor& input : c.inputs()) inputs.push_back(tensor_text(input));
    return fmt::format("{}({})", op, fmt::join(inputs, ", "));
  }
  if (node.op == SW_OP_BROADCAST && (depth > 0 || c.op != SW_OP_BROADCAST)) {
    if (!element || !node.inputs[0].is_source())
      return expression(judge, c, node.inputs[0], {}, depth);
    return element_text(judge.compute(node, {c.sources[node.inputs[0].index].tensor})[0], *element);
  }
  if ((node.info().traits & SW_TRAIT_ELEMENTWISE) == 0) element.reset();
  std::string text = op_name(node.op);
  for (const char* attribute : {"reduction", "comparison", "to"}) {
    if (node.has(attribute)) text += "<" + choice_name(node, attribute) + ">";
  }
  std::vector<std::string> operands;
  for (const Ref input : node.inputs) {
    operands.push_back(depth < 5 ? expression(judge, c, input, element, depth + 1) : "...");
  }
  const std::string list = fmt::format("{}", fmt::join(operands, ", "));
  return fmt::format("{}({}{})", text, list.size() > longest_expression ? "..." : list,
                     attributes_text(c, node).erase(0, operands.empty() ? 2 : 0));
}

std::string allowed_text(const Expected& e, int64_t i) {
  std::string value = element_text(e.value, i);
  if (e.is_exact() || !std::isfinite(e.truth[i]) || e.low[i] == e.high[i]) return value;
  return fmt::format("{} within {:.2g}", value,
                     std::max(e.high[i] - e.truth[i], e.truth[i] - e.low[i]));
}

}  // namespace

std::string example_text(const Judge& judge, const Case& c, const Expectation& expectation,
                         const Outcome& outcome) {
  if (!outcome.ran()) return expression(judge, c, c.outputs.at(0), {});
  const Judgement judgement = compare(expectation, outcome.outputs);
  const Ref output = c.outputs.at(judgement.output);
  const std::string whole = expression(judge, c, output, {});
  if (judgement.fault != Judgement::Fault::bound) return whole + ": " + judgement.detail;

  const Expected& expected = expectation.outputs[judgement.output];
  const Tensor& actual = outcome.outputs[judgement.output];
  const std::string which = output.index > 0 ? fmt::format(" as result {}", output.index + 1) : "";
  const bool is_elementwise =
      !output.is_source() && (c.nodes[output.node].info().traits & SW_TRAIT_ELEMENTWISE) != 0;
  if (actual.count() > 1 && actual.count() <= 4 && !is_elementwise) {
    return fmt::format("{} gave {}{}, expected {}", whole, tensor_text(actual), which,
                       tensor_text(expected.value));
  }
  const std::string place =
      actual.count() == 1
          ? ""
          : fmt::format(" at [{}] of {}",
                        fmt::join(coordinates(actual.shape(), judgement.index), ", "),
                        shape_text(actual.shape()));
  return fmt::format("{} gave {}{}{}, expected {}", expression(judge, c, output, judgement.index),
                     element_text(actual, judgement.index), which, place,
                     allowed_text(expected, judgement.index));
}

}  // namespace samewise::conformance
