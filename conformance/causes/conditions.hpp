// Measures where, by how much, and under what conditions a subject goes wrong.
#pragma once

#include "conformance/causes/evidence.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// Gives the cause the pattern of the wrong elements; or the judge's message, if no element is
// wrong.
void describe_errors(const Evidence& evidence, Cause& cause);

WorstError worst_error(const Evidence& evidence);

// Runs experiments on the smallest failing case. `original` is the case before it was shrunk.
Conditions conditions_of(const Judge& judge, Subject& subject, const Case& original,
                         const Case& smallest);

// The subject's error over the domain of the case's function, and at the case's own input. Empty
// unless the case is one function of one operand.
std::vector<ErrorSample> error_samples(const Judge& judge, Subject& subject, const Case& c);

}  // namespace samewise::conformance
