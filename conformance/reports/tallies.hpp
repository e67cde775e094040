// The counts of a report, as lines of text.
#pragma once

#include "conformance/reports/writers.hpp"

namespace samewise::conformance {

// For each subject: "legacy 1.0 does not conform: 20 ok, 4 drift".
Lines verdict_lines(const Report& report);

// "5 findings: 1 severe, 4 open."
std::string harm_counts_line(const Report& report);

// Subjects against groups of ops.
Lines table_lines(const Report& report);

}  // namespace samewise::conformance
