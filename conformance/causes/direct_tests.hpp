// Finds the causes that need no rival.
#pragma once

#include "conformance/causes/evidence.hpp"

namespace samewise::conformance {

// Of a case that gave no outputs: what the subject said, with an id if the input suggests one.
Cause failure_cause(const Case& c, const Cause& given);

// The kind of fault that the judge found, or "unknown" with the pattern.
Cause cause_without_rival(const Evidence& evidence);

// Strides or alignment, if the case passes once its inputs are plain.
std::optional<Cause> memory_order_cause(const Judge& judge, Subject& subject, const Case& c);

}  // namespace samewise::conformance
