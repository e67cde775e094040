// Products with quantised weights that stay packed.
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

// The operands of core's packed_matmul. The blocks may hold more terms than x has.
struct PackedMatrix {
  Value codes, scales, zero_points;
  int64_t bits;

  // x has any rank, and the terms on its last axis.
  Value multiply(const Value& x, int64_t activations = SW_ACTIVATIONS_AS_GIVEN) const;
};

// Notes how a DequantizeLinear made `y`, if that is a large matrix of weights.
void note_dequantised(Call& call, const Value& y);

// x times operand 1, or its transpose, straight from the codes of a noted matrix. Empty if it is
// not one, or if x is quantised too: that is a product of integers.
Value product_with_codes(const Call& call, const Value& x, bool is_transposed);

}  // namespace samewise::onnx
