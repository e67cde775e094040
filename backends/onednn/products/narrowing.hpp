// The own products under SW_ALLOW_BF16: both operands are rounded to bf16, and the sums are f32.
#pragma once

#include "products/panels.hpp"

namespace samewise::onednn {

// A convolution's x, whose windows may overlap or leave gaps.
struct WindowedInput {
  int64_t elements = 0;
  double multiplications = 0;
  bool can_pad = false;  // Whether an odd count of terms can get one of zeros.
};

// `floats`, unless a bf16 form is allowed and faster for that many rows. `w` is as in panels.hpp.
Arithmetic float_arithmetic(const Plan& plan, const View& w, int64_t rows,
                            const WindowedInput& x = {});

// `x` in the type that a float arithmetic reads. If that takes a step, it has that order.
View operand_for(Plan& plan, Arithmetic arithmetic, const View& x, const Ints& order);

}  // namespace samewise::onednn
