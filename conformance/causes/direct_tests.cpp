#include "conformance/causes/direct_tests.hpp"

#include "conformance/causes/conditions.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/causes/rival_search.hpp"

namespace samewise::conformance {

Cause failure_cause(const Case& c, const Cause& given) {
  if (!given.id.empty()) return given;
  // x86 traps on these two divisions.
  const sw_op op = c.nodes.size() == 1 ? c.nodes[0].op : 0;
  if ((op != SW_OP_DIV && op != SW_OP_REM) || !is_integer(c.dtype)) return given;
  const Numbers a = numbers_of(c.sources[c.nodes[0].inputs[0].index].tensor);
  const Numbers b = numbers_of(c.sources[c.nodes[0].inputs[1].index].tensor);
  for (size_t i = 0; i < b.size(); ++i) {
    if (b[i] == 0)
      return {"division-by-zero", "fails on an integer division by zero: " + given.text};
    if (b[i] == -1 && a[i] == lowest(c.dtype)) {
      return {"division-overflow", "fails when the lowest integer is divided by -1: " + given.text};
    }
  }
  return given;
}

Cause cause_without_rival(const Evidence& evidence) {
  const std::string pattern = pattern_text(evidence);
  switch (evidence.judgement().fault) {
    case Judgement::Fault::form:
      return {"wrong-shape", "gives a result of the wrong shape or type: it " + pattern};
    case Judgement::Fault::typical_error:
      return {"excess-error", "sums with less precision than asked: " + pattern};
    case Judgement::Fault::bias:
      return {"biased-rounding", "rounds its sums with a bias, as truncation does: " + pattern};
    default: return {"unknown", "no rival fits: " + pattern};
  }
}

std::optional<Cause> memory_order_cause(const Judge& judge, Subject& subject, const Case& c) {
  // Core does the views that a plugin declines, and hands it their results as strides.
  const auto arrives_as_strides = [&](const Case& in, int node) {
    const sw_op op = in.nodes[node].op;
    return (op == SW_OP_TRANSPOSE || op == SW_OP_SLICE) && !subject.info().is_runner &&
           subject.run(node_alone(judge, in, node)).status == Outcome::Status::declined;
  };
  if (!passes(judge, subject, with_plain_inputs(c)) &&
      !passes(judge, subject, with_results_of(judge, c, arrives_as_strides))) {
    return std::nullopt;
  }
  const bool is_unaligned = std::ranges::any_of(c.inputs(), [](const Tensor& t) {
    return reinterpret_cast<uintptr_t>(t.data()) % element_size(t.dtype()) != 0 ||
           (!t.is_plain() && t.strides() == dense_strides(t.shape()));
  });
  if (is_unaligned) return Cause{"alignment-assumed", "mishandles an input that is not aligned"};
  return Cause{"strides-ignored",
               "ignores or misreads the strides of an input that is not dense and row-major"};
}

bool accounts_for(const Judge& judge, const Case& c, int node, const Tensors& results,
                  const Tensors& outputs) {
  const Tensors truth = judge.compute(c);
  const Values asked = c.build().results[node];
  const auto have_one_form = [](const auto& a, const Tensor& b) {
    return a.dtype() == b.dtype() && a.shape() == b.shape();
  };
  const bool results_fit = std::ranges::equal(asked, results, have_one_form);
  const bool outputs_fit = std::ranges::equal(truth, outputs, have_one_form);
  if (!results_fit || !outputs_fit) return results_fit == outputs_fit;
  const Expectation predicted = judge.expect(c, node, [&](const Node&, const Judge::Operands&) {
    Judge::Results given;
    for (const Tensor& result : results) given.push_back({result.plain()});
    return given;
  });
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Numbers got = numbers_of(outputs[k]);
    const Numbers right = numbers_of(truth[k]);
    const Numbers moved = numbers_of(predicted.outputs[k].value);
    double reach = 0;
    for (size_t i = 0; i < got.size(); ++i) reach = std::fmax(reach, std::abs(moved[i] - right[i]));
    const std::vector<uint8_t> missed = outside(predicted.outputs[k], outputs[k]);
    for (size_t i = 0; i < got.size(); ++i) {
      if (missed[i] != 0 && !(std::abs(got[i] - right[i]) <= 4 * reach)) return false;
    }
  }
  return true;
}

}  // namespace samewise::conformance
