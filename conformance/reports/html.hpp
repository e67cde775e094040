#pragma once

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// One page that needs no other file, no network and no script.
std::string html_report(const Report& report);

}  // namespace samewise::conformance
