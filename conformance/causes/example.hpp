// One line that shows a fault.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// "round(2.5) gave 3, expected 2", for a case that did not pass.
std::string example_text(const Judge& judge, const Case& c, const Expectation& expectation,
                         const Outcome& outcome);

// The subject's error over the domain of the case's function, and at the case's own input. Empty
// unless the case is one function of one operand.
std::vector<ErrorSample> error_samples(const Judge& judge, Subject& subject, const Case& c);

}  // namespace samewise::conformance
