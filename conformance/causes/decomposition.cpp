#include "conformance/causes/decomposition.hpp"

#include "conformance/causes/edits.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

// Core may order a part's outputs otherwise, and make views of them.
bool repeats(const Outcome& first, const Outcome& again) {
  if (first.status != again.status || first.cause.id != again.cause.id) return false;
  return std::ranges::all_of(first.outputs, [&](const Tensor& output) {
    return std::ranges::count(again.outputs, words_of(output), words_of) != 0;
  });
}

}  // namespace

std::optional<FailedPrimitive> failing_primitive(const Judge& judge, Subject& subject, const Case& c,
                                          const Outcome& outcome) {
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
    if (its.status != outcome.status || its.cause.id != outcome.cause.id) continue;
    if (!its.ran() || !compare(judge.expect(alone), its.outputs).passed())
      return FailedPrimitive{std::move(alone), std::move(its)};
  }
  return std::nullopt;
}

}  // namespace samewise::conformance
