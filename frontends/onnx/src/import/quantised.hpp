// Quantised tensors, for ONNX's ops and ONNX Runtime's.
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

// Stands for (q - zero) * scale. The parameters broadcast over q.
struct Quantised {
  Value q;
  Value scale;
  Value zero;

  // From an operand, and the two that hold its scale and its optional zero point. A parameter of
  // one element becomes a scalar.
  static Quantised of(const Call& call, size_t q, size_t scale, size_t zero);
  static Quantised of(const Call& call, size_t q) { return of(call, q, q + 1, q + 2); }
  // To u8, over the range of x and 0.
  static Quantised dynamic(const Value& x) { return dynamic(x, x, x); }
  // The same, over the range from the least of `lows` to the greatest of `highs`.
  static Quantised dynamic(const Value& x, const Value& lows, const Value& highs);

  // In at least f32.
  Value real() const;
};

// With the scale at that operand, and the zero point after it. `usual` is the type without one.
Value quantised_as(const Call& call, const Value& x, size_t scale, sw_dtype usual);
// The same for integer sums, each of which stands for `unit` times itself.
Value requantised(const Call& call, const Value& sums, const Value& unit, size_t scale);

// ONNX Runtime's GatherBlockQuantized, for data that is `packed`.
Value gather_packed_blocks(Call& call);

// The matrix product in i32, and what 1 in it stands for.
Value product_sums(const Quantised& a, const Quantised& b);
Value product_unit(const Quantised& a, const Quantised& b);

}  // namespace samewise::onnx
