// Puts a fault of a composite down to one of its pieces, where core built it from a plugin's ops.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

struct FailedPrimitive {
  Case problem;
  Outcome outcome;
};

// The first node of core's decomposition that fails alone, if the case is one composite and the
// subject does just the same on that decomposition as it did on the case.
std::optional<FailedPrimitive> failing_primitive(const Judge& judge, Subject& subject, const Case& c,
                                          const Outcome& outcome);

}  // namespace samewise::conformance
