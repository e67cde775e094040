// Reading a JSON report, also one that an editor or a shell has saved in another encoding.
#pragma once

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// Findings come without their cases and plots. Errors name the path.
Report read_report(const std::string& path);
// Errors start with the label.
Report parse_report(std::string_view bytes, const std::string& label);
// People edit baselines, so the subjects need not match the results.
Report read_baseline(const std::string& path);

}  // namespace samewise::conformance
