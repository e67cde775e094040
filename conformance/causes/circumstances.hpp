// Words for where, and under what conditions, a subject goes wrong.
#pragma once

#include "conformance/causes/evidence.hpp"
#include "conformance/subject.hpp"

namespace samewise::conformance {

// The pattern of the wrong elements, such as "only for negative inputs; worst 212 ULP near x =
// 0.01".
std::string pattern_text(const Evidence& evidence);

// What the failure needs, as experiments on the smallest failing case show: "only with a scalar
// operand", "only in the tail, ...". `original` is the case before it was shrunk.
std::vector<std::string> conditions_of(const Judge& judge, Subject& subject, const Case& original,
                                       const Case& smallest);

}  // namespace samewise::conformance
