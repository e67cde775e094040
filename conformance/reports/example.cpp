// One line that shows a fault: "round(2.5) gave 3, expected 2".
#include <fmt/ranges.h>

#include "conformance/causes/edits.hpp"
#include "conformance/judge/numbers.hpp"
#include "conformance/reports/onnx_text.hpp"
#include "conformance/reports/printable.hpp"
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

// Writes the value as nested calls. Where they are all elementwise, it shows only `element`.
std::string expression(const Judge& judge, const Case& c, Ref ref, std::optional<int64_t> element,
                       int depth = 0) {
  if (ref.is_source()) {
    const Tensor& tensor = c.sources[ref.index].tensor;
    return element ? element_text(tensor, *element) : tensor_text(tensor);
  }
  const Node& node = c.nodes[ref.node];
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

// Only shapes, since the values may be the user's.
std::string earlier_calls_text(const Case& c) {
  if (c.earlier_calls.empty()) return "";
  const std::string calls = c.earlier_calls.size() == 1
                                ? "an earlier call"
                                : counted(c.earlier_calls.size(), "earlier call");
  const Tensors inputs = c.inputs();
  for (const Tensors& call : c.earlier_calls) {
    if (std::ranges::equal(call, inputs, {}, &Tensor::shape, &Tensor::shape)) continue;
    const auto shapes = list_of(call, [](const Tensor& input) { return tensor_text(input, 0); });
    return fmt::format(", after {} on {}", calls, shortened(shapes, 4, ", "));
  }
  return ", after " + calls;
}

std::string last_call_text(const Judge& judge, const Case& c, const Expectation& expectation,
                           const Outcome& outcome, const std::optional<OnnxText>& model) {
  const auto call = [&](size_t output, std::optional<int64_t> element = {}) {
    if (!model) return expression(judge, c, c.outputs.at(output), element);
    if (!element || !model->is_elementwise()) return model->call(output);
    return model->call(output, {{expectation.outputs[output].value.shape(), *element}});
  };
  if (!outcome.ran()) return call(0);
  const Judgement judgement = compare(expectation, outcome.outputs);
  const size_t k = judgement.output;
  if (judgement.fault != Judgement::Fault::bound) return call(k) + ": " + judgement.detail;

  const Expected& expected = expectation.outputs[k];
  const Tensor& actual = outcome.outputs[k];
  const Ref output = c.outputs.at(k);
  const size_t result = model ? model->result_number(k) : output.is_source() ? 0 : output.index;
  const std::string which = result > 0 ? fmt::format(" as result {}", result + 1) : "";
  const bool is_elementwise =
      model
          ? model->is_elementwise()
          : !output.is_source() && (c.nodes[output.node].info().traits & SW_TRAIT_ELEMENTWISE) != 0;
  if (actual.count() > 1 && actual.count() <= 4 && !is_elementwise) {
    const auto text = [&](const Tensor& y) { return model ? flat_text(y) : tensor_text(y); };
    return fmt::format("{} gave {}{}, expected {}", call(k), text(actual), which,
                       text(expected.value));
  }
  std::string subject = call(k, judgement.index);
  std::string place;
  if (actual.count() > 1) {
    const std::string index = fmt::format("{}", coordinates(actual.shape(), judgement.index));
    if (model && !is_elementwise) {
      subject += index;
    } else {
      place = fmt::format(" at {} of {}", index, shape_text(actual.shape()));
    }
  }
  return fmt::format("{} gave {}{}{}, expected {}", subject, element_text(actual, judgement.index),
                     which, place, allowed_text(expected, judgement.index));
}

}  // namespace

std::string example_text(const Judge& judge, const Case& c, const Expectation& expectation,
                         const Outcome& outcome, Spelling spelling) {
  return last_call_text(judge, c, expectation, outcome, OnnxText::of(c, spelling)) +
         earlier_calls_text(c);
}

}  // namespace samewise::conformance
