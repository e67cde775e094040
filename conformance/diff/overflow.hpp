// Finds the results that a model's own types cannot hold, by running it in f64.
#pragma once

#include "conformance/diff/split_model.hpp"
#include "conformance/judge/judge.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// All are empty if no overflow matters. That of an attention mask, for one, does not.
struct Overflows {
  // With this one and those before it, the outputs change by more than the tolerance.
  std::optional<Overflow> first_harmful;
  NodeSet nodes;                // All that overflow.
  std::vector<size_t> outputs;  // The places of those that they change.
};

class OverflowFinder {
 public:
  OverflowFinder(const SplitModel& split, const Judge& judge) : split_(split), judge_(judge) {}

  // Takes each node alone, with the reference's results. Most models then need no further run.
  void watch(size_t node, const Case& c, const Tensors& results);
  Overflows find(double tolerance) const;

 private:
  const SplitModel& split_;
  const Judge& judge_;
  bool has_seen_one_ = false;
};

}  // namespace samewise::conformance
