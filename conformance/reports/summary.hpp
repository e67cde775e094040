// The two answers of `diff`: whether the outputs agree, and whose fault it is if not.
#pragma once

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// One line for each answer. None for `conform`, or if no subject was judged to the end.
std::vector<std::string> summary_lines(const Report& report);

// "it overflows f16 at node "square" (Mul), which reaches 90000, and f16 ends at 65504".
std::string overflow_text(const Overflow& overflow);

}  // namespace samewise::conformance
