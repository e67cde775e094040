// What a finding's repro script allows, so that it fails on the fault and passes once it is fixed.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// For each output: the expected value, and then in f64 the lowest and the highest that each element
// may have instead. NaN allows no other value, and two infinities allow any. Throws SW_DECLINED if
// no such bounds show the fault.
Tensors script_bounds(const Judge& judge, const Subject& subject, const Finding& finding);

}  // namespace samewise::conformance
