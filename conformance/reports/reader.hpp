// Reading a JSON report, also one that an editor or a shell has saved in another encoding.
#pragma once

#include "conformance/report.hpp"

namespace samewise::conformance {

// Findings come without their cases and plots. Errors start with `role` and the path.
Report read_report(const std::string& path, std::string_view role = "the report");
// Errors start with the label.
Report parse_report(std::string_view bytes, const std::string& label);

}  // namespace samewise::conformance
