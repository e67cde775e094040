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

// The page of the distinct faults that their scripts confirmed, for each subject of these reports
// of `conform`.
std::string findings_markdown(const std::vector<Report>& reports);

// The rest is text for a terminal. Unlike the other reports, it may show the user's own numbers.
// Lines may hold text from subjects and models as it came: the caller makes it printable.
using Lines = std::vector<std::string>;

struct TextScreen {
  size_t rows = 40;
  size_t columns = 100;
  // Programs read the first two lines of `diff`, so only a terminal gets them wrapped.
  bool is_terminal = false;
  std::string how_to_see_all = "--all lists them, and --html FILE writes a page";
  std::string how_to_fix = "--fix FILE";
};

// The summary, as many findings and notes as fit, and a line that counts the rest.
Lines terminal_report(const Report& report, const TextScreen& screen = {});

// The summary, every finding and note, and the table of subjects against op groups. No line is
// wrapped.
Lines full_report(const Report& report);

// One finding. By default it is as in the full report; else each part has at most these lines.
Lines finding_lines(const Finding& finding, size_t columns = SIZE_MAX,
                    size_t most_lines = SIZE_MAX);

}  // namespace samewise::conformance
