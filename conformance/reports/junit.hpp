#pragma once

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// A suite for each subject, and a test for each result. What fails the run is a failure (drift)
// or an error (error, crash, hang); what was declined, is open or is in the baseline is skipped.
std::string junit_report(const Report& report);

}  // namespace samewise::conformance
