// Narrows a failure down to the one node that has the fault.
#pragma once

#include "conformance/causes/evidence.hpp"

namespace samewise::conformance {

// Writes out the trips and branches that a case takes, so that a fault of an op in a body is put
// down to that op. Its outputs are the case's, and then each predicate. Nothing if the case has no
// control node, or would grow too large.
std::optional<Case> unrolled(const Judge& judge, const Case& c);

// The first of our nodes that fails alone, so that it is not taken for a fault of fusion. `outputs`
// are the subject's for the whole case.
std::optional<Evidence> failing_node(const Judge& judge, Subject& subject, const Case& c,
                                     const Tensors& outputs);

struct FailedPart {
  Case c;
  Outcome outcome;
  bool excuses_the_whole = false;  // Its error is allowed, and is all that is wrong.
};

// The first node of core's decomposition that fails alone, if the case is one composite and the
// subject does just the same on that decomposition as it did on the case.
std::optional<FailedPart> failing_primitive(const Judge& judge, Subject& subject, const Case& c,
                                            const Outcome& outcome);

}  // namespace samewise::conformance
