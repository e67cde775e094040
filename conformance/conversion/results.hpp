// The entries of a report's `results` that a conversion has.
#pragma once

#include "conformance/reports/report.hpp"

namespace samewise::conformance::conversion {

Result result_of(const Finding& finding);

// For an output that could not be compared, once the report has the conversion's comparison. The
// outputs are then not said to agree, and no baseline lets the run pass.
void add_uncompared(const std::string& output, const Cause& why, Report& report);

}  // namespace samewise::conformance::conversion
