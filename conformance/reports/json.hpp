// The report as JSON. docs/conformance.md describes the fields.
#pragma once

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

std::string json_report(const Report& report);

}  // namespace samewise::conformance
