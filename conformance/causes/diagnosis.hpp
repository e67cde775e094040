// Says what a subject does instead, for any graph with any inputs.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// The cause of outputs that `compare` rejected. It runs the subject again, on fresh inputs. The id
// is "several" if more than one rival fits, and "unknown", with the pattern as text, if none does.
Cause name_cause(const Judge& judge, Subject& subject, const Case& c, const Tensors& outputs,
                 uint64_t seed = 0);

// The finding of one case that neither passed nor was declined: its verdict (which may be `open`),
// cause, smallest input, example and samples. The caller adds the repro and what `diff` knows.
Finding diagnose(const Judge& judge, Subject& subject, const Case& c, const Outcome& outcome,
                    uint64_t seed = 0);

}  // namespace samewise::conformance
