// Narrows a runner's failure down to the ONNX nodes that have the fault.
#pragma once

#include "conformance/causes/isolation.hpp"

namespace samewise::conformance {

// The node of the case's model or export that fails alone, on the reference's values, and accounts
// for the outcome. Else the fewest nodes that still fail together. Nothing if that is all of them.
std::optional<FailedPart> failing_onnx_nodes(const Judge& judge, Subject& subject, const Case& c,
                                             const Expectation& expectation,
                                             const Outcome& outcome);

}  // namespace samewise::conformance
