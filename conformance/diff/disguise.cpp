#include "conformance/diff/disguise.hpp"

#include "conformance/causes/casebook.hpp"
#include "conformance/diff/dissection.hpp"
#include "conformance/diff/distance.hpp"
#include "conformance/numbers.hpp"
#include "conformance/runners/runner.hpp"

namespace samewise::conformance {
namespace {

// Shrinking leaves small, round numbers where it can, and those give nothing away.
bool may_be_trained(const Source& source) {
  if (!source.is_constant || !is_float(source.tensor.dtype())) return false;
  return std::ranges::any_of(numbers_of(source.tensor), [](double x) {
    return std::isfinite(x) && 4 * x != std::round(4 * x);
  });
}

Case with_other_weights(const Case& c, uint64_t seed) {
  const onnx::Model real = onnx::Model::parse(onnx_model_of(c), c.id);
  const onnx::Model other =
      real.with_definition(onnx::with_made_up_weights(real.definition(), seed));
  Case changed = case_of(other, c.inputs());
  changed.id = c.id;
  changed.onnx_model = onnx::serialize(other.definition());
  changed.has_random_data = !c.as_deployed;
  changed.as_deployed = c.as_deployed;
  return changed;
}

bool show_with(const Case& c, Finding& finding, const Judge& judge, Subject& subject,
               uint64_t seed) {
  const Expectation expectation = judge.expect(c);
  const Outcome outcome = subject.run(c);
  if (outcome.status == Outcome::Status::declined) return false;
  if (outcome.ran() && compare(expectation, outcome.outputs).passed()) {
    // A finding with no example broke no bound either, and has only its size to be known by.
    if (!finding.example.empty()) return false;
    const Tensors expected = judge.compute(c);
    if (4 * Distance::between(expected, outcome.outputs).relative <
        Distance::between(finding.expected, finding.actual).relative) {
      return false;
    }
    finding.smallest = c;
    finding.expected = expected;
    finding.actual = outcome.outputs;
    return true;
  }
  Casebook casebook(judge, subject, seed);
  casebook.file(c, expectation, outcome);
  for (const Finding& again : casebook.close()) {
    if (again.verdict != finding.verdict || again.cause.id != finding.cause.id) continue;
    finding.example = again.example;
    finding.smallest = again.smallest;
    finding.expected = again.expected;
    finding.actual = again.actual;
    return true;
  }
  return false;
}

}  // namespace

bool disguise_weights(Finding& finding, const Case& whole, const Judge& judge, Subject& subject,
                      uint64_t seed) {
  const auto is_weight = [](const Source& s) { return s.tensor.count() > 1 && may_be_trained(s); };
  if (std::ranges::none_of(whole.sources, is_weight) ||
      std::ranges::none_of(finding.smallest.sources, may_be_trained)) {
    return true;
  }
  try {
    return show_with(with_other_weights(whole, seed), finding, judge, subject, seed);
  } catch (const Error& error) {
    if (error.status() != SW_DECLINED) throw;
    return false;  // ONNX has no form for the case.
  }
}

}  // namespace samewise::conformance
