// Words for where, and under what conditions, a subject goes wrong.
#pragma once

#include "conformance/causes/evidence.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

// The pattern of the wrong elements, such as "9 of 67 elements are out of bounds, only for negative
// inputs".
std::string pattern_text(const Evidence& evidence);

// The largest error of a wrong element.
struct WorstError {
  double ulps = 0;  // Infinite if one is no matter of degree, such as a NaN or an integer.
  std::optional<double> input = {};  // For an elementwise node.

  // ", worst 212 ULP near x = 0.01", or nothing.
  std::string text() const;
};
WorstError worst_error(const Evidence& evidence);

// What the failure needs, as experiments on the smallest failing case show: "only with a scalar
// operand", "only in the tail, ...". `original` is the case before it was shrunk.
std::vector<std::string> conditions_of(const Judge& judge, Subject& subject, const Case& original,
                                       const Case& smallest);

}  // namespace samewise::conformance
