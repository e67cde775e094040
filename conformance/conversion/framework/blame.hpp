// Whose fault it is that a converted model's outputs are not a framework's.
#pragma once

#include "conformance/conversion/framework/exports.hpp"

namespace samewise::conformance::conversion {

// For a report that `judge_conversion` has filled in, which takes the export to be right. This
// tests that on the worst sample, and mends the comparison's fault and the findings.
void blame_framework(const Exports& exports, Report& report);

}  // namespace samewise::conformance::conversion
