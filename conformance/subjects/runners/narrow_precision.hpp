// The bounds of a runner that was told to hold f32 values in 16 bits.
#pragma once

#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

// Each f32 operand and result of each node may be rounded to `narrow`.
Expectation expect_in_precision(const Judge& judge, const Case& c, sw_dtype narrow);

}  // namespace samewise::conformance
