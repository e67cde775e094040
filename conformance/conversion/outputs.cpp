#include "conformance/conversion/outputs.hpp"

#include "conformance/conversion/gap.hpp"

namespace samewise::conformance::conversion {

Tolerance Tolerance::of(const SplitModel& original, const SplitModel& converted,
                        std::optional<double> given) {
  Tolerance tolerance{
      given.value_or(std::max(default_tolerance(original, 0), default_tolerance(converted, 0)))};
  for (size_t k = 0; k < original.model().outputs().size(); ++k) {
    tolerance.rules.push_back(OutputRule::of(original, k, given.has_value()));
  }
  return tolerance;
}

OutputsGap Tolerance::compare(const Tensors& expected, const Tensors& actual) const {
  OutputsGap gap{.rms = Gap::between(expected, actual).rms};
  for (size_t k = 0; k < expected.size(); ++k) {
    gap.cosine = std::min(gap.cosine, cosine_of(expected[k], actual[k]));
    std::optional<Distance> excess = rules[k].excess(expected[k], actual[k], limit);
    if (!excess) continue;
    excess->output = k;
    gap.differences.push_back(std::move(*excess));
  }
  gap.agrees = gap.differences.empty();
  gap.distance = gap.agrees ? output_distance(expected, actual)
                            : *std::ranges::max_element(gap.differences, {}, &Distance::relative);
  return gap;
}

}  // namespace samewise::conformance::conversion
