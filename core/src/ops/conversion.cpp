// Casts and quantisation.
#include <cfloat>

#include "ops/family.hpp"

namespace samewise::core {
namespace {

Types check_cast(const Call& call) {
  const sw_dtype from = call.operands[0].dtype;
  const sw_dtype to = call.dtype("to");
  const std::string pair = join(dtype_text(from), " to ", dtype_text(to));
  if (call.integer("rounding") != SW_ROUND_HALF_TO_EVEN && !(is_floating(from) && is_integer(to))) {
    invalid("\"rounding\" must be half_to_even for ", pair,
            "; only a float to an integer has a choice");
  }
  const int64_t overflow = call.integer("overflow");
  if (overflow == SW_OVERFLOW_WRAP && !(is_integer(from) && is_integer(to))) {
    invalid("\"overflow\" cannot be wrap for ", pair, "; only an integer to an integer wraps");
  }
  if (overflow == SW_OVERFLOW_INFINITY && !is_floating(to)) {
    invalid("\"overflow\" cannot be infinity for ", pair, "; the result is no float");
  }
  return {{to, call.operands[0].shape}};
}

Types check_bitcast(const Call& call) {
  const sw_dtype to = call.dtype("to");
  if (element_size(to) != element_size(call.operands[0].dtype)) {
    invalid(dtype_text(to), " is not as wide as ", dtype_text(call.operands[0].dtype));
  }
  return {{to, call.operands[0].shape}};
}

// Rounding counts as the identity, and saturation as a clip.
void cast_gradient(Backward& b) {
  const sw_dtype to = b.dtype("to");
  if (b.integer("overflow") != SW_OVERFLOW_SATURATE || to == SW_F64) return b.give(0, b.seed());
  const double largest = to == SW_F16 ? 65504 : to == SW_BF16 ? 0x1.FEp127 : FLT_MAX;
  const Term size = apply(SW_OP_ABS, b.operand(0).widened());
  b.give(0, except_where(compare(size, SW_COMPARE_GT, largest), b.seed()));
}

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
  return cast(x, to, rounding, SW_OVERFLOW_SATURATE);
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

OpDefs conversion_ops() {
  const Dtypes all_but_bool = numbers() + Dtypes{SW_F8E4M3FN, SW_F8E5M2};
  return {
      elementwise_op(
          {SW_OP_CAST, "cast", Since{1}}, unary(), every_dtype(), exact, primitive, cast_gradient,
          "Converts the value. To a float there is one rounding, half to even: f64 to "
          "f16 does not pass through f32. A float to an integer saturates, and NaN gives "
          "0. To bool, all but zero is true, so NaN is true.",
          {type_attribute("to", "The result's type.", every_dtype()),
           rounding_attribute("For a float to an integer; else half_to_even."),
           choice_attribute("overflow",
                            "To a float: infinity (NaN in f8e4m3fn, which has none), "
                            "or saturate, which also clamps an infinite x. An integer "
                            "to an integer: wrap or saturate. Else saturate.",
                            {{"infinity", SW_OVERFLOW_INFINITY},
                             {"saturate", SW_OVERFLOW_SATURATE},
                             {"wrap", SW_OVERFLOW_WRAP}})},
          check_cast),
      elementwise_op({SW_OP_BITCAST, "bitcast", Since{1}}, unary(), all_but_bool, exact, primitive,
                     no_gradient, "Reads the same bits as another type of the same width.",
                     {type_attribute("to", "The result's type.", all_but_bool)}, check_bitcast),
      elementwise_op(
          {SW_OP_QUANTIZE, "quantize", Since{1}},
          {"(x, scale, zero_point: i8, u8, i16, u16 or an 8-bit float) -> q", 3}, floats(), exact,
          composite(expand_quantize), no_gradient,
          "x / scale in the type of x, rounded, plus the zero point, saturated to the "
          "zero point's type. NaN gives the zero point. For an 8-bit float, the quotient "
          "and the zero point are added in f32 (f64 for f64), and cast with saturation. "
          "Broadcast the parameters over a tensor, an axis or blocks.",
          {rounding_attribute("Of the quotient; half_to_even for an 8-bit float.")},
          check_quantize),
      elementwise_op(
          {SW_OP_DEQUANTIZE, "dequantize", Since{1}}, {"(q, scale: a float, zero_point) -> y", 3},
          quantised() + Dtypes{SW_I32}, exact, composite(expand_dequantize), decomposition_gradient,
          "q - zero_point, rounded once to f32 (f64 for an f64 scale), times the scale in "
          "that type, and then rounded to the scale's type.",
          {}, check_dequantize),
  };
}

}  // namespace samewise::core
