// Arithmetic, functions, logic and casts.
#include <cmath>

#include "import/families.hpp"
#include "import/packing.hpp"

namespace samewise::onnx {
namespace {

Values lower_mod(Call& call) {
  const int64_t division = call.flag("fmod") ? SW_DIVISION_TRUNCATE : SW_DIVISION_FLOOR;
  return {rem(call.operand(0), call.operand(1), division)};
}

// By squaring, since a float would lose the low bits. It wraps, as products do. A negative power
// truncates to 0 unless the base is 1 or -1, and then its lowest bit is all that counts.
Value integer_power(const Value& base, const Value& exponent, int64_t bits) {
  const Value steps = cast(exponent, SW_U64);
  Value square = base;
  Value power = full(base.graph(), base.dtype(), {}, 1);
  for (int64_t bit = 0; bit < bits; ++bit) {
    if (bit > 0) square = square * square;
    power = select(not_equal(steps & (uint64_t{1} << bit), 0), power * square, power);
  }
  return select((exponent < 0) & not_equal(abs(base), 1), 0, power);
}

Value known_power(const Value& base, int64_t exponent) {
  if (exponent == 1) return base;
  const Value even = known_power(base * base, exponent / 2);
  return exponent % 2 == 0 ? even : even * base;
}

// The exponent, if it is one small whole number that is known. Every float type holds those.
std::optional<double> small_exponent(const Call& call) {
  if (element_count(call.operand(1).shape()) != 1 || !call.is_known(1)) return {};
  const double exponent = call.known_real(1);
  if (std::abs(exponent) > 255 || exponent != std::floor(exponent)) return {};
  return exponent;
}

Values lower_pow(Call& call) {
  const Value base = call.operand(0);
  const Value exponent = call.operand(1);
  if (is_integer(base.dtype()) && is_integer(exponent.dtype())) {
    if (const double known = small_exponent(call).value_or(0); known >= 1) {
      return {broadcast(known_power(base, static_cast<int64_t>(known)),
                        broadcast_shapes(base.shape(), exponent.shape()))};
    }
    return {integer_power(base, exponent,
                          small_exponent(call) ? 8 : 8 * element_size(exponent.dtype()))};
  }
  if (is_float(base.dtype()) && (base.dtype() == exponent.dtype() || small_exponent(call))) {
    return {pow(base, cast(exponent, base.dtype()))};
  }
  const bool fits_f32 = is_float(base.dtype()) && base.dtype() != SW_F64 &&
                        (exponent.dtype() == SW_F32 || element_size(exponent.dtype()) < 4);
  const sw_dtype common = fits_f32 ? SW_F32 : SW_F64;
  return {cast(pow(cast(base, common), cast(exponent, common)), base.dtype())};
}

// Before opset 13 it took integers too.
Values lower_erf(Call& call) {
  const Value x = call.operand(0);
  return {is_float(x.dtype()) ? erf(x) : cast(erf(cast(x, SW_F64)), x.dtype())};
}

Value combined(sw_op op, const Values& operands) {
  Value result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) result = elementwise(op, {result, operands[i]});
  return result;
}

Values lower_mean(Call& call) {
  Values operands = call.operands();
  for (Value& operand : operands) operand = widened(operand);
  return {cast(combined(SW_OP_ADD, operands) / operands.size(), call.operand(0).dtype())};
}

template <int Comparison>
Values lower_compare(Call& call) {
  return {compare(call.operand(0), Comparison, call.operand(1))};
}

Values lower_bit_shift(Call& call) {
  const int64_t op =
      call.choice("direction", {{"LEFT", SW_OP_SHIFT_LEFT}, {"RIGHT", SW_OP_SHIFT_RIGHT}});
  return {elementwise(op, {call.operand(0), call.operand(1)})};
}

// No op but a cast computes on an 8-bit float.
Value comparable(const Value& x) { return element_size(x.dtype()) == 1 ? cast(x, SW_F32) : x; }

Values lower_is_inf(Call& call) {
  const Value x = comparable(call.operand(0));
  const bool positive = call.flag("detect_positive");
  const bool negative = call.flag("detect_negative");
  if (!positive && !negative) return {full(call.graph(), SW_BOOL, x.shape(), 0)};
  return {equal(positive && negative ? abs(x) : x, positive ? HUGE_VAL : -HUGE_VAL)};
}

Values convert(Call& call, sw_dtype to) {
  call.ignore("round_mode");  // It is for FLOAT8E8M0 alone.
  const Value x = unpacked_operand(call, 0);
  const bool saturates = call.flag("saturate") && (to == SW_F8E4M3FN || to == SW_F8E5M2);
  return {saturates ? cast(x, to, {}, SW_OVERFLOW_SATURATE) : cast(x, to)};
}

Values lower_cast_like(Call& call) { return convert(call, call.operand(1).dtype()); }

Values lower_bit_cast(Call& call) {
  const Value x = call.operand(0);
  const Value bits = x.dtype() == SW_BOOL ? cast(x, SW_U8) : x;
  const sw_dtype to = call.dtype("to");
  return {cast(bitcast(bits, to == SW_BOOL ? sw_dtype{SW_U8} : to), to)};
}

}  // namespace

Lowerings elementwise_lowerings() {
  return {
      {"Add", lower_directly<SW_OP_ADD>},
      {"Sub", lower_directly<SW_OP_SUB>},
      {"Mul", lower_directly<SW_OP_MUL>},
      {"Div", [](Call& c) { return c.operand(0) / c.operand(1); }},
      {"Mod", lower_mod},
      {"Pow", lower_pow},
      {"Neg", lower_directly<SW_OP_NEG>},
      {"Abs", lower_directly<SW_OP_ABS>},
      {"Sign", lower_directly<SW_OP_SIGN>},
      {"Sqrt", lower_directly<SW_OP_SQRT>},
      {"Reciprocal", [](Call& c) { return 1.0 / c.operand(0); }},
      {"Floor", [](Call& c) { return floor(c.operand(0)); }},
      {"Ceil", [](Call& c) { return ceil(c.operand(0)); }},
      {"Round", [](Call& c) { return round(c.operand(0)); }},
      {"Min", [](Call& c) { return combined(SW_OP_MINIMUM, c.operands()); }},
      {"Max", [](Call& c) { return combined(SW_OP_MAXIMUM, c.operands()); }},
      {"Sum", [](Call& c) { return combined(SW_OP_ADD, c.operands()); }},
      {"Mean", lower_mean},

      {"Exp", lower_directly<SW_OP_EXP>},
      {"Expm1", lower_directly<SW_OP_EXPM1>},
      {"Log1p", lower_directly<SW_OP_LOG1P>},
      {"Log", lower_directly<SW_OP_LOG>},
      {"Erf", lower_erf},
      {"Sin", lower_directly<SW_OP_SIN>},
      {"Cos", lower_directly<SW_OP_COS>},
      {"Tan", lower_directly<SW_OP_TAN>},
      {"Asin", lower_directly<SW_OP_ASIN>},
      {"Acos", lower_directly<SW_OP_ACOS>},
      {"Atan", lower_directly<SW_OP_ATAN>},
      {"Sinh", lower_directly<SW_OP_SINH>},
      {"Cosh", lower_directly<SW_OP_COSH>},
      {"Tanh", lower_directly<SW_OP_TANH>},
      {"Asinh", lower_directly<SW_OP_ASINH>},
      {"Acosh", lower_directly<SW_OP_ACOSH>},
      {"Atanh", lower_directly<SW_OP_ATANH>},

      {"Equal", lower_compare<SW_COMPARE_EQ>},
      {"Less", lower_compare<SW_COMPARE_LT>},
      {"LessOrEqual", lower_compare<SW_COMPARE_LE>},
      {"Greater", lower_compare<SW_COMPARE_GT>},
      {"GreaterOrEqual", lower_compare<SW_COMPARE_GE>},
      {"IsNaN", [](Call& c) { return isnan(comparable(c.operand(0))); }},
      {"IsInf", lower_is_inf},
      {"Where", lower_directly<SW_OP_SELECT>},
      {"And", lower_directly<SW_OP_AND>},
      {"Or", lower_directly<SW_OP_OR>},
      {"Xor", lower_directly<SW_OP_XOR>},
      {"Not", lower_directly<SW_OP_NOT>},
      {"BitwiseAnd", lower_directly<SW_OP_AND>},
      {"BitwiseOr", lower_directly<SW_OP_OR>},
      {"BitwiseXor", lower_directly<SW_OP_XOR>},
      {"BitwiseNot", lower_directly<SW_OP_NOT>},
      {"BitShift", lower_bit_shift},

      {"Cast", [](Call& c) { return convert(c, c.dtype("to")); }},
      {.op_type = "CastLike", .lower = lower_cast_like, .first_unread = 1},
      {"BitCast", lower_bit_cast},
  };
}

}  // namespace samewise::onnx
