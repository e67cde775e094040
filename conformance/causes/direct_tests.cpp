#include "conformance/causes/direct_tests.hpp"

#include "conformance/causes/conditions.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/ops/record.hpp"

namespace samewise::conformance {

Cause failure_cause(const Case& c, const Cause& given) {
  if (!given.id().empty()) return given;
  // x86 traps on these two divisions.
  if (c.nodes.size() != 1 || !record_of(c.nodes[0].op).has(Property::divides) ||
      !is_integer(c.dtype))
    return given;
  const Numbers a = numbers_of(c.sources[c.nodes[0].inputs[0].index].tensor);
  const Numbers b = numbers_of(c.sources[c.nodes[0].inputs[1].index].tensor);
  for (size_t i = 0; i < b.size(); ++i) {
    if (b[i] == 0) return {.entry = "division-by-zero/failure", .parts = {given}};
    if (b[i] == -1 && a[i] == lowest(c.dtype))
      return {.entry = "division-overflow/failure", .parts = {given}};
  }
  return given;
}

Cause cause_without_rival(const Evidence& evidence) {
  const std::string& detail = evidence.judgement().detail;
  switch (evidence.judgement().fault) {
    case Judgement::Fault::form: return {"wrong-shape", {detail}};
    case Judgement::Fault::typical_error: return {.entry = "excess-error", .message = detail};
    case Judgement::Fault::bias: return {.entry = "biased-rounding", .message = detail};
    case Judgement::Fault::distribution: return {.entry = "wrong-distribution", .message = detail};
    default: break;
  }
  Cause unknown{"unknown"};
  describe_errors(evidence, unknown);
  return unknown;
}

std::optional<Cause> memory_order_cause(const Judge& judge, Subject& subject, const Case& c) {
  // Core does the views that a plugin declines, and hands it their results as strides.
  const auto arrives_as_strides = [&](const Case& in, int node) {
    return record_of(in.nodes[node].op).has(Property::changes_strides) &&
           !subject.info().is_runner &&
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
  return is_unaligned ? Cause{"alignment-assumed"} : Cause{"strides-ignored"};
}

}  // namespace samewise::conformance
