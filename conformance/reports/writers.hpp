// The report in each of its formats. docs/reports.md describes them.
#pragma once

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

std::string json_report(const Report& report);
// The region, conditions, pattern and worst error, as a JSON object. Empty if there are none.
std::string details_json(const Cause& cause);

// One page that needs no other file, no network and no script.
std::string html_report(const Report& report);

// A suite for each subject, and a test for each result. What fails the run is a failure (drift)
// or an error (error, crash, hang); what was declined, is open or is in the baseline is skipped.
std::string junit_report(const Report& report);

// Lines hold text from subjects and models as it came: the caller makes it safe for a terminal.
using Lines = std::vector<std::string>;

// The summary, the table of subjects against op groups, each finding once, the notes, and each
// subject's verdict. Unlike the other reports, it may show the user's own numbers.
Lines terminal_report(const Report& report);

// Only the findings. Those of one subject that differ in nothing but the op are shown together.
Lines finding_lines(const std::vector<Finding>& findings);

}  // namespace samewise::conformance
