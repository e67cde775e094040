// The own products under SW_ALLOW_BF16: both operands are rounded to bf16, and the sums are f32.
#pragma once

#include "products/panels.hpp"

namespace samewise::onednn {

// `floats`, unless a bf16 form is allowed and faster for that many rows. `w` is as in panels.hpp.
// An odd count of terms is only taken from a caller that can pad x with a zero.
Arithmetic float_arithmetic(const Plan& plan, const View& w, int64_t rows, bool can_pad = false);

// `x` in the type that a float arithmetic reads. If that takes a step, it has that order.
View operand_for(Plan& plan, Arithmetic arithmetic, const View& x, const Ints& order);

}  // namespace samewise::onednn
