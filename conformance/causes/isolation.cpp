#include "conformance/causes/isolation.hpp"

#include "conformance/causes/edits.hpp"
#include "conformance/causes/unrolling.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

// Core may order a part's outputs otherwise, and make views of them.
bool repeats(const Outcome& first, const Outcome& again) {
  if (first.status != again.status || first.cause.id() != again.cause.id()) return false;
  return std::ranges::all_of(first.outputs, [&](const Tensor& output) {
    return std::ranges::count(again.outputs, words_of(output), words_of) != 0;
  });
}

// Whether the errors in a node's results are large enough to give those in the case's outputs.
bool accounts_for(const Judge& judge, const Case& c, int node, const Tensors& results,
                  const Tensors& outputs) {
  const Tensors truth = judge.compute(c);
  const Values asked = c.build().results[node];
  const bool results_fit = std::ranges::equal(asked, results, have_same_type_and_shape);
  const bool outputs_fit = std::ranges::equal(truth, outputs, have_same_type_and_shape);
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

}  // namespace

std::optional<Evidence> failing_node(const Judge& judge, Subject& subject, const Case& c,
                                     const Tensors& outputs) {
  if (const std::optional<Case> flat = unrolled(judge, c)) {
    if (std::optional<Evidence> alone = failing_node(judge, subject, *flat, {})) return alone;
    std::optional<Evidence> whole = run_trial(judge, subject, *flat);
    if (whole && !whole->judgement().passed()) return whole;
  }
  for (int node = 0; node < std::ssize(c.nodes) && computing_nodes(c) > 1; ++node) {
    if (c.nodes[node].op == SW_OP_BROADCAST) continue;
    std::optional<Evidence> alone = run_trial(judge, subject, node_alone(judge, c, node));
    if (!alone || alone->judgement().passed()) continue;
    // A runner got the ONNX model, and need not compute it in the steps of our lowering.
    const bool is_lowered = subject.info().is_runner && has_model(c);
    if (!is_lowered || accounts_for(judge, c, node, alone->outputs(), outputs)) return alone;
  }
  return std::nullopt;
}

std::optional<FailedPrimitive> failing_primitive(const Judge& judge, Subject& subject,
                                                 const Case& c, const Outcome& outcome) {
  // Each trial of a hang would take the whole timeout.
  if (subject.info().is_runner || outcome.status == Outcome::Status::hang ||
      computing_nodes(c) != 1 || (c.nodes.back().info().traits & SW_TRAIT_COMPOSITE) == 0) {
    return std::nullopt;
  }
  const std::optional<Case> pieces = decomposed(c, c.nodes.back().op);
  if (!pieces || !repeats(outcome, subject.run(*pieces))) return std::nullopt;
  for (int node = 0; node < std::ssize(pieces->nodes); ++node) {
    if (pieces->nodes[node].op == SW_OP_BROADCAST) continue;
    Case alone = node_alone(judge, *pieces, node);
    if (alone.sources.empty()) continue;
    alone.id = c.id;
    alone.dtype = alone.sources[0].tensor.dtype();
    Outcome its = subject.run(alone);
    if (its.status != outcome.status || its.cause.id() != outcome.cause.id()) continue;
    if (!its.ran() || !compare(judge.expect(alone), its.outputs).passed())
      return FailedPrimitive{std::move(alone), std::move(its)};
  }
  return std::nullopt;
}

}  // namespace samewise::conformance
