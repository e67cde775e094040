// Elementwise functions that are short formulas of the ops.
#include <cmath>
#include <numbers>

#include "array/function.hpp"

namespace samewise::core::array {
namespace {

template <sw_op Op>
Term logical(FunctionCall& call) {
  Terms truths = call.operands();
  for (Term& x : truths) x = cast(x, SW_BOOL);
  return elementwise(Op, truths);
}

// An 8-bit float may have no infinity to compare with.
template <int Comparison>
Term against_infinity(FunctionCall& call) {
  const Term x = call.operand(0);
  return compare(apply(SW_OP_ABS, is_float(x.dtype()) ? x : cast(x, SW_F32)), Comparison, HUGE_VAL);
}

Term sign_bit(const Term& x) {
  if (!is_floating(x.dtype())) return compare(x, SW_COMPARE_LT, 0);
  const int64_t integer = sw_dtype_bits(x.dtype()) << 8U;
  return compare(elementwise(SW_OP_BITCAST, {x}, {{"to", integer}}), SW_COMPARE_LT, 0);
}

Term copy_sign(FunctionCall& call) {
  const Term size = apply(SW_OP_ABS, float_operand(call));
  return select(sign_bit(call.operand(1)), -size, size);
}

// In f64, so that a power of the base gives a whole number in the narrower types.
template <int Base>
Term logarithm(FunctionCall& call) {
  const Term x = float_operand(call);
  return cast(apply(SW_OP_LOG, cast(x, SW_F64)) / std::log(Base), x.dtype());
}

Term log_add_exp(FunctionCall& call) {
  const Term a = float_operand(call);
  const Term b = call.operand(1);
  const Term larger = apply(SW_OP_MAXIMUM, a, b).widened();
  // Two equal infinities are no distance apart.
  const Term distance = select(compare(a, SW_COMPARE_EQ, b), larger.filled(0),
                               apply(SW_OP_ABS, a.widened() - b.widened()));
  return cast(larger + apply(SW_OP_LOG1P, apply(SW_OP_EXP, -distance)), a.dtype());
}

// Newton's method in f64, from Winitzki's approximation, which is within 0.2%. Only the last step
// passes a gradient, and that is the derivative of the inverse.
Term inverse_erf(FunctionCall& call) {
  using std::numbers::pi;
  constexpr double a = 0.147;
  const Term given = cast(float_operand(call), SW_F64);
  const Term is_end = compare(apply(SW_OP_ABS, given), SW_COMPARE_EQ, 1);
  const Term x = select(is_end, given.filled(0), given);
  const Term log = apply(SW_OP_LOG1P, -(x * x));
  const Term middle = log * 0.5 + 2 / (pi * a);
  const Term square = apply(SW_OP_SQRT, middle * middle - log / a) - middle;
  Term y = apply(SW_OP_SIGN, x) * apply(SW_OP_SQRT, apply(SW_OP_ABS, square));
  for (int step = 0; step < 4; ++step) {
    y = call.add(SW_OP_STOP_GRADIENT, {y});
    y = y - (apply(SW_OP_ERF, y) - x) * apply(SW_OP_EXP, y * y) * (std::sqrt(pi) / 2);
  }
  const Term end = call.add(SW_OP_STOP_GRADIENT, {given}) * HUGE_VAL;
  return cast(select(is_end, end, y), call.operand(0).dtype());
}

Term nan_to_num(FunctionCall& call) {
  const Term x = call.operand(0);
  if (!is_floating(x.dtype())) return x;
  const auto replaced = [&](const Term& y, std::string_view name, double infinity) {
    const Term limit =
        cast(call.filled({SW_F64, {}}, infinity), x.dtype(), 0, SW_OVERFLOW_SATURATE);
    return select(compare(x, SW_COMPARE_EQ, infinity),
                  call.has(name) ? x.filled(call.real(name)) : limit, y);
  };
  const Term numbers = select(compare(x, SW_COMPARE_NE, x), x.filled(call.real("nan")), x);
  return replaced(replaced(numbers, "posinf", HUGE_VAL), "neginf", -HUGE_VAL);
}

}  // namespace

FunctionDefs formula_functions() {
  return {
      {"square(x)", "x * x.", [](FunctionCall& c) { return c.operand(0) * c.operand(0); }},
      {"reciprocal(x)", "1 / x, for floats.",
       [](FunctionCall& c) { return float_operand(c).filled(1) / c.operand(0); }},
      {"logical_and(a: own, b: own)", "Whether neither is zero.", logical<SW_OP_AND>},
      {"logical_or(a: own, b: own)", "Whether either is not zero.", logical<SW_OP_OR>},
      {"logical_xor(a: own, b: own)", "Whether exactly one is zero.", logical<SW_OP_XOR>},
      {"logical_not(x)", "Whether each element is zero.", logical<SW_OP_NOT>},
      {"isinf(x)", "Whether each element is infinite.", against_infinity<SW_COMPARE_EQ>},
      {"isfinite(x)", "Whether each element is neither infinite nor NaN.",
       against_infinity<SW_COMPARE_LT>},
      {"signbit(x)", "Whether each element has a negative sign, as -0.0 does.",
       [](FunctionCall& c) { return sign_bit(c.operand(0)); }},
      {"copysign(a, b)", "The magnitude of a, with the sign of b.", copy_sign},
      {"exp2(x)", "2^x.",
       [](FunctionCall& c) { return apply(SW_OP_POW, float_operand(c).filled(2), c.operand(0)); }},
      {"log2(x)", "The logarithm to the base 2, computed in f64.", logarithm<2>},
      {"log10(x)", "The logarithm to the base 10, computed in f64.", logarithm<10>},
      {"logaddexp(a, b)", "log(exp(a) + exp(b)), without overflow.", log_add_exp},
      {"erfinv(x)", "The inverse of `erf`, computed in f64.", inverse_erf},
      {"nan_to_num(x, *, nan: float = 0, posinf: float = None, neginf: float = None)",
       "Replaces NaN and the infinities; those by default with the largest finite numbers.",
       nan_to_num},
  };
}

}  // namespace samewise::core::array
