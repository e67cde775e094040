// Causes that are seen directly, with no rival.
#pragma once

#include "conformance/causes/evidence.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

// Of a case that gave no outputs: what the subject said, with an id if the input suggests one.
Cause failure_cause(const Case& c, const Cause& given);

// The kind of fault that the judge found, or "unknown" with the pattern.
Cause cause_without_rival(const Evidence& evidence);

// Strides or alignment, if the case passes once its inputs are plain.
std::optional<Cause> memory_order_cause(const Judge& judge, Subject& subject, const Case& c);

// Whether the errors in a node's results are large enough to give those in the case's outputs.
bool accounts_for(const Judge& judge, const Case& c, int node, const Tensors& results,
                  const Tensors& outputs);

}  // namespace samewise::conformance
