// What a baseline excuses of a conversion. Its findings are known by their place in the model,
// since the same cause in another layer is another fault.
#pragma once

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// Another CPU or thread count moves an error by less than this factor.
inline constexpr double allowed_growth = 2;

// Sets `in_baseline` in the conversion's findings, its results and its comparison.
void mark_known_conversion(const Report& known, Report& report);

// Whether the report's conversion no longer fails at the place of a baseline's finding.
bool is_mended_in(const Report& report, const Finding& known);

}  // namespace samewise::conformance
