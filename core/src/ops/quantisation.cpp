#include "ops/expansion.hpp"
#include "ops/vocabulary.hpp"

namespace samewise::core {
namespace {

Dtypes quantised() { return {SW_I8, SW_U8, SW_I16, SW_U16, SW_F8E4M3FN, SW_F8E5M2}; }

Types check_quantize(const Call& call) {
  call.need_dtype(1, "scale", {call.operands[0].dtype});
  call.need_dtype(2, "zero_point", quantised());
  if (is_float8(call.operands[2].dtype) && call.integer("rounding") != SW_ROUND_HALF_TO_EVEN) {
    invalid("\"rounding\" must be half_to_even for an 8-bit float");
  }
  return {call.operands[2]};
}

Types check_dequantize(const Call& call) {
  call.need_dtype(1, "scale", floats());
  call.need_dtype(2, "zero_point", {call.operands[0].dtype});
  return {call.operands[1]};
}

Term saturated(const Term& x, sw_dtype to, int64_t rounding = SW_ROUND_HALF_TO_EVEN) {
  return x.expansion().add(
      SW_OP_CAST, {x},
      {{"to", int64_t{to}}, {"rounding", rounding}, {"overflow", SW_OVERFLOW_SATURATE}});
}

Terms expand_quantize(Expansion& e) {
  const Term ratio = e.operand(0) / e.operand(1);
  const Term zero = e.operand(2);
  if (is_float8(zero.dtype())) {
    const Term wide = ratio.widened();
    return {saturated(wide + cast(zero, wide.dtype()), zero.dtype())};
  }
  const Term steps = cast(saturated(ratio, SW_I32, e.integer("rounding")), SW_I64);
  return {saturated(steps + cast(zero, SW_I64), zero.dtype())};
}

Terms expand_dequantize(Expansion& e) {
  const Term scale = e.operand(1).widened();
  const sw_dtype stored = e.operand(0).dtype();
  const sw_dtype whole = stored == SW_I32 ? SW_I64 : SW_I32;
  const sw_dtype exact = is_float8(stored) ? scale.dtype() : whole;
  const Term steps = cast(e.operand(0), exact) - cast(e.operand(2), exact);
  return {cast(cast(steps, scale.dtype()) * scale, e.operand(1).dtype())};
}

}  // namespace

OpDefs quantisation_ops() {
  return {
      {.op = SW_OP_QUANTIZE,
       .name = "quantize",
       .signature = "(x, scale, zero_point: i8, u8, i16, u16 or an 8-bit float) -> q",
       .meaning = "x / scale in the type of x, rounded, plus the zero point, saturated to the "
                  "zero point's type. NaN gives the zero point. For an 8-bit float, the quotient "
                  "and the zero point are added in f32 (f64 for f64), and cast with saturation. "
                  "Broadcast the parameters over a tensor, an axis or blocks.",
       .operands = {3},
       .dtypes = floats(),
       .attributes = {rounding_attribute("Of the quotient; half_to_even for an 8-bit float.")},
       .traits = SW_TRAIT_ELEMENTWISE,
       .check = check_quantize,
       .decompose = expand_quantize},
      {.op = SW_OP_DEQUANTIZE,
       .name = "dequantize",
       .signature = "(q, scale: a float, zero_point) -> y",
       .meaning = "q - zero_point, rounded once to f32 (f64 for an f64 scale), times the scale in "
                  "that type, and then rounded to the scale's type.",
       .operands = {3},
       .dtypes = quantised() + Dtypes{SW_I32},
       .traits = SW_TRAIT_ELEMENTWISE,
       .check = check_dequantize,
       .decompose = expand_dequantize},
  };
}

}  // namespace samewise::core
