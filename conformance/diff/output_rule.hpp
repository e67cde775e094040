// When one output agrees with another: the rule of docs/diff.md.
#pragma once

#include "conformance/diff/masks.hpp"
#include "conformance/diff/split_model.hpp"

namespace samewise::conformance {

struct OutputRule {
  bool must_be_equal = false;
  // An id that is off by one is another answer, so the tolerance bounds the share of those too.
  bool counts_changes = false;

  static OutputRule of(const SplitModel& split, size_t output, bool is_tolerance_given);
  // Nothing if the two agree.
  std::optional<Distance> excess(const Tensor& expected, const Tensor& actual,
                                 double tolerance) const;
};

}  // namespace samewise::conformance
