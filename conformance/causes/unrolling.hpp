// Writes out the trips and branches that a case takes, so that a fault of an op in a body is put
// down to that op.
#pragma once

#include <optional>

#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

// Its outputs are the case's, and then each predicate. Nothing if the case has no control node, or
// would grow too large.
std::optional<Case> unrolled(const Judge& judge, const Case& c);

}  // namespace samewise::conformance
