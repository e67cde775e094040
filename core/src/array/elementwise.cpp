// Elementwise functions that do not map directly to one op. Types are never promoted.
#include <bit>

#include "array/function.hpp"

namespace samewise::core::array {
namespace {

Term true_divide(FunctionCall& call) {
  if (const sw_dtype dtype = call.operand(0).dtype(); is_integer(dtype)) {
    refuse("it is for floats, not ", dtype_text(dtype), "; use floor_divide (//), or cast first");
  }
  return call.operand(0) / call.operand(1);
}

Term floor_divide(FunctionCall& call) {
  const Term a = call.operand(0);
  const Term b = call.operand(1);
  if (!is_floating(a.dtype())) {
    return elementwise(SW_OP_DIV, {a, b}, {{"division", SW_DIVISION_FLOOR}});
  }
  // floor(a / b) would be one too large where the quotient rounds up to a whole number.
  const Term left = elementwise(SW_OP_REM, {a, b}, {{"division", SW_DIVISION_TRUNCATE}});
  const Term whole =
      elementwise(SW_OP_ROUND, {(a - left) / b}, {{"rounding", SW_ROUND_HALF_TO_EVEN}});
  const Term signs_differ =
      compare(compare(left, SW_COMPARE_LT, 0), SW_COMPARE_NE, compare(b, SW_COMPARE_LT, 0));
  const Term rounds_down = apply(SW_OP_AND, compare(left, SW_COMPARE_NE, 0), signs_differ);
  return select(compare(b, SW_COMPARE_EQ, 0), a / b, select(rounds_down, whole + -1.0, whole));
}

Term raise_to_power(FunctionCall& call) {
  const Term base = call.operand(0);
  const int64_t exponent = call.argument("b").int_value;
  const bool is_fixed = call.argument("b").kind == SW_ARGUMENT_INT && exponent >= 0;
  if (!is_fixed || (exponent != 2 && !is_integer(base.dtype()))) {
    return call.add_op(call.operands())[0];
  }
  Term power = exponent == 0 ? base.filled(1) : base;
  for (uint64_t bit = std::bit_floor<uint64_t>(exponent) >> 1U; bit != 0; bit >>= 1U) {
    power = (exponent & bit) != 0 ? power * power * base : power * power;
  }
  return power;
}

Term clip_between(FunctionCall& call) {
  if (call.operand_count() == 1) return call.operand(0);
  if (call.operand_count() == 3) return call.add_op(call.operands())[0];
  return elementwise(call.has("low") ? SW_OP_MAXIMUM : SW_OP_MINIMUM, call.operands());
}

}  // namespace

FunctionDefs elementwise_functions() {
  return {
      {"divide(a, b)", "a / b, for floats.", true_divide},
      {"floor_divide(a, b)", "a / b, rounded down.", floor_divide},
      {"remainder(a, b) as rem(division=floor)", "The remainder of a / b, with the sign of b."},
      {"pow(a, b)", "a^b. Integers take only a number b that is not negative.", raise_to_power},
      {"compare(a, comparison, b)"},
      {"equal(a, b) as compare(comparison=eq)"},
      {"not_equal(a, b) as compare(comparison=ne)"},
      {"less(a, b) as compare(comparison=lt)"},
      {"less_equal(a, b) as compare(comparison=le)"},
      {"greater(a, b) as compare(comparison=gt)"},
      {"greater_equal(a, b) as compare(comparison=ge)"},
      {"isnan(x)", "Whether each element is NaN.",
       [](FunctionCall& c) { return compare(c.operand(0), SW_COMPARE_NE, c.operand(0)); }},
      {"where(condition: own, a, b) as select"},
      {"clip(x, low = None, high = None)", nullptr, clip_between},
      {"round(x, rounding = half_to_even)"},
      {"floor(x) as round(rounding=floor)", "Rounds down."},
      {"ceil(x) as round(rounding=ceil)", "Rounds up."},
      {"trunc(x) as round(rounding=toward_zero)", "Rounds toward zero."},
      {"cast(x, dtype: dtype, *, rounding = None, overflow = None)",
       "By default a float to an integer truncates and saturates, an integer wraps, and a float "
       "overflows to infinity.",
       [](FunctionCall& c) {
         return cast(c.operand(0), c.dtype("dtype"), c.integer_or("rounding", 0),
                     c.integer_or("overflow", 0));
       }},
      {"bitcast(x, dtype: dtype)", nullptr,
       [](FunctionCall& c) { return c.add_op(c.operands(), {{"to", c.integer("dtype")}}); }},
  };
}

}  // namespace samewise::core::array
