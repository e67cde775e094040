// The report as one screen of text.
#pragma once

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// Lines hold text from subjects and models as it came: the caller makes it safe for a terminal.
using Lines = std::vector<std::string>;

// The summary, the table of subjects against op groups, each finding once, the notes, and a last
// word. Unlike the other reports, it may show the user's own numbers.
Lines terminal_report(const Report& report);

// Only the findings. Those of one subject that differ in nothing but the op are shown together.
Lines finding_lines(const std::vector<Finding>& findings);

}  // namespace samewise::conformance
