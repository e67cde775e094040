#include "conformance/conversion/outputs.hpp"

#include "conformance/conversion/gap.hpp"

namespace samewise::conformance::conversion {

Tolerance Tolerance::of(const SplitModel& original, const SplitModel& converted,
                        std::optional<double> given) {
  Tolerance tolerance{
      given.value_or(std::max(default_tolerance(original, 0), default_tolerance(converted, 0)))};
  for (size_t k = 0; k < original.model().outputs().size(); ++k) {
    tolerance.must_be_equal.push_back(!given && original.holds_labels(k));
  }
  return tolerance;
}

OutputsGap Tolerance::compare(const Tensors& expected, const Tensors& actual) const {
  OutputsGap gap{.rms = Gap::between(expected, actual).rms};
  for (size_t k = 0; k < expected.size(); ++k) {
    Distance own = Distance::largest({expected[k]}, {actual[k]});
    own.output = k;
    const bool agrees = own.relative <= (must_be_equal[k] ? 0 : limit);
    if (std::pair(!agrees, own.relative) > std::pair(!gap.agrees, gap.distance.relative)) {
      gap.distance = std::move(own);
      gap.agrees = agrees;
    }
    gap.cosine = std::min(gap.cosine, cosine_of(expected[k], actual[k]));
  }
  return gap;
}

}  // namespace samewise::conformance::conversion
