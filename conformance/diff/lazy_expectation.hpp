// A case's reference results, with bounds that are worked out only if a subject needs them.
#pragma once

#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

// Bounds cost several times what the results do, and a subject that gives the reference's very
// bits, as most do for exact ops, needs none. The judge and the case must outlive it.
class LazyExpectation {
 public:
  LazyExpectation(const Judge& judge, const Case& c)
      : judge_(judge), case_(c), values_(judge.compute(c)) {}

  const Tensors& values() const { return values_; }
  const Expectation& bounds() {
    if (!bounds_) bounds_ = judge_.expect(case_);
    return *bounds_;
  }

 private:
  const Judge& judge_;
  const Case& case_;
  Tensors values_;
  std::optional<Expectation> bounds_;
};

}  // namespace samewise::conformance
