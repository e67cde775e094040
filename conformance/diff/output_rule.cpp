#include "conformance/diff/output_rule.hpp"

#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {

OutputRule OutputRule::of(const SplitModel& split, size_t output, bool is_tolerance_given) {
  if (!split.holds_labels(output)) return {};
  if (!is_tolerance_given) return {.must_be_equal = true};
  // Narrower integers may well be pixels or audio samples.
  const sw_dtype dtype = split.dtype_of(split.model().outputs()[output].name);
  return {.counts_changes = bit_width(dtype) >= 32 || split.holds_indices(output)};
}

std::optional<Distance> OutputRule::excess(const Tensor& expected, const Tensor& actual,
                                           double tolerance) const {
  Distance distance = output_distance({expected}, {actual});
  if (counts_changes && distance.changed_integers > 0) {
    distance.relative = std::max(distance.relative, static_cast<double>(distance.changed_integers) /
                                                        static_cast<double>(expected.count()));
  }
  if (distance.relative <= (must_be_equal ? 0 : tolerance)) return std::nullopt;
  return distance;
}

}  // namespace samewise::conformance
