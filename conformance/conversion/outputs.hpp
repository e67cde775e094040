// Whether a converted model's outputs agree with the original's.
#pragma once

#include "conformance/conversion/stepped_model.hpp"
#include "conformance/diff/output_rule.hpp"

namespace samewise::conformance::conversion {

struct OutputsGap {
  Distance distance = {};  // At the output that is furthest off.
  double rms = 0;          // As in Gap.
  double cosine = 1;       // The lowest.
  bool agrees = true;
  std::vector<Distance> differences = {};  // One for each output that does not.
};

// The rule of docs/diff.md.
struct Tolerance {
  double limit = 0;
  std::vector<OutputRule> rules = {};  // For each of the original's outputs.

  // The user's, or else the default for the coarser of the two models.
  static Tolerance of(const SplitModel& original, const SplitModel& converted,
                      std::optional<double> given);
  // Both lists are in the original's order and form.
  OutputsGap compare(const Tensors& expected, const Tensors& actual) const;
};

}  // namespace samewise::conformance::conversion
