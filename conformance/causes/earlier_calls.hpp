// Faults that only show after an earlier call on the same prepared model.
#pragma once

#include "conformance/causes/evidence.hpp"

namespace samewise::conformance {

// Of a case that fails: what the subject keeps from its earlier calls, if those are why.
std::optional<Cause> earlier_call_cause(const Judge& judge, Subject& subject, const Case& c,
                                        const Outcome& outcome);

}  // namespace samewise::conformance
