#include "ops/family.hpp"

namespace samewise::core {
namespace {

Types check_div(const Call& call) {
  const bool is_true = call.integer("division") == SW_DIVISION_TRUE;
  if (is_true != is_float(call.operands[0].dtype)) {
    invalid("\"division\" must be true for floats, and truncate or floor for integers");
  }
  return same_type(call);
}

void zero_gradient(Backward&) {}

void add_gradient(Backward& b) {
  b.give(0, b.seed());
  b.give(1, b.seed());
}

void sub_gradient(Backward& b) {
  b.give(0, b.seed());
  if (b.wants(1)) b.give(1, -b.seed());
}

void neg_gradient(Backward& b) { b.give(0, -b.seed()); }

void mul_gradient(Backward& b) {
  for (const size_t i : {0, 1}) {
    if (b.wants(i)) b.give(i, b.seed().widened() * b.operand(1 - i).widened());
  }
}

// Dividing twice cannot overflow where the square of the divisor would.
void div_gradient(Backward& b) {
  const Term g = b.seed().widened();
  const Term divisor = b.operand(1).widened();
  if (b.wants(0)) b.give(0, g / divisor);
  if (b.wants(1)) b.give(1, -g * (b.operand(0).widened() / divisor / divisor));
}

// a / b may round up to a whole number, so the quotient comes from the remainder itself.
void rem_gradient(Backward& b) {
  b.give(0, b.seed());
  if (!b.wants(1)) return;
  const Term a = b.operand(0).widened();
  const Term divisor = b.operand(1).widened();
  const Term rest = b.add(SW_OP_REM, {a, divisor}, {{"division", SW_DIVISION_TRUNCATE}});
  Term quotient = b.add(SW_OP_ROUND, {(a - rest) / divisor}, {{"rounding", SW_ROUND_HALF_TO_EVEN}});
  quotient = select(compare(b.result().widened(), SW_COMPARE_EQ, rest), quotient, quotient + -1.0);
  quotient = select(compare(rest, SW_COMPARE_EQ, rest), quotient, a / divisor);
  b.give(1, -b.seed().widened() * quotient);
}

void abs_gradient(Backward& b) {
  const Term x = b.operand(0);
  b.give(0, select(compare(x, SW_COMPARE_GT, 0), b.seed(),
                   only_where(compare(x, SW_COMPARE_LT, 0), -b.seed())));
}

Term sqrt_gradient(const Term&, const Term& y, const Term& g) { return g / (y * 2.0); }

// A tie splits evenly. With a NaN neither operand loses, so both get the whole gradient.
template <int64_t Loses>
void extremum_gradient(Backward& b) {
  const Term g = b.seed().widened();
  const Term share = select(compare(b.operand(0), SW_COMPARE_EQ, b.operand(1)), g * 0.5, g);
  for (const size_t i : {0, 1}) {
    if (b.wants(i)) b.give(i, except_where(compare(b.operand(i), Loses, b.operand(1 - i)), share));
  }
}

}  // namespace

OpDefs arithmetic_ops() {
  const Choice truncate{"truncate", SW_DIVISION_TRUNCATE};
  const Choice floor{"floor", SW_DIVISION_FLOOR};
  return {
      elementwise_op({SW_OP_ADD, "add", Since{1}}, binary(), numbers(), exact, primitive,
                     add_gradient, "a + b. Integers wrap."),
      elementwise_op({SW_OP_SUB, "sub", Since{1}}, binary(), numbers(), exact, primitive,
                     sub_gradient, "a - b. Integers wrap."),
      elementwise_op({SW_OP_MUL, "mul", Since{1}}, binary(), numbers(), exact, primitive,
                     mul_gradient, "a * b. Integers wrap."),
      elementwise_op({SW_OP_DIV, "div", Since{1}}, binary(), numbers(), exact, primitive,
                     div_gradient, "a / b. For integers, x / 0 is 0 and MIN / -1 is MIN.",
                     {choice_attribute("division", "true for floats; for integers, how to round.",
                                       {{"true", SW_DIVISION_TRUE}, truncate, floor})},
                     check_div),
      elementwise_op(
          {SW_OP_REM, "rem", Since{1}}, binary(), numbers(), exact, primitive, rem_gradient,
          "The remainder of a / b. For integers, x rem 0 is x and MIN rem -1 is 0. For "
          "floats, truncate is C's fmod; floor adds b to a non-zero fmod whose sign is "
          "not b's, and gives a zero the sign of b.",
          {choice_attribute("division", "truncate gives the sign of a; floor gives the sign of b.",
                            {truncate, floor})}),
      elementwise_op({SW_OP_NEG, "neg", Since{1}}, unary(), numbers(), exact, primitive,
                     neg_gradient, "-x. Integers wrap, and 0.0 gives -0.0."),
      elementwise_op({SW_OP_ABS, "abs", Since{1}}, unary(), numbers(), exact, primitive,
                     abs_gradient, "|x|. The lowest integer gives itself."),
      elementwise_op({SW_OP_SIGN, "sign", Since{1}}, unary(), numbers(), exact, primitive,
                     zero_gradient, "-1 or 1. NaN and both zeros give themselves."),
      elementwise_op({SW_OP_SQRT, "sqrt", Since{1}}, unary(), floats(), exact, primitive,
                     formula(sqrt_gradient), "The correctly rounded root. -0 gives -0."),
      elementwise_op({SW_OP_MINIMUM, "minimum", Since{1}}, binary(), numbers(), exact_but_zero_sign,
                     primitive, extremum_gradient<SW_COMPARE_GT>,
                     "The smaller operand; NaN if either is NaN."),
      elementwise_op({SW_OP_MAXIMUM, "maximum", Since{1}}, binary(), numbers(), exact_but_zero_sign,
                     primitive, extremum_gradient<SW_COMPARE_LT>,
                     "The larger operand; NaN if either is NaN."),
      elementwise_op(
          {SW_OP_ROUND, "round", Since{1}}, unary(), floats(), exact, primitive, zero_gradient,
          "Rounds to a whole number and keeps the sign of x: in every half mode, "
          "0.49999997 gives 0 and -0.4 gives -0.",
          {rounding_attribute("half_up takes ties toward +inf, half_down toward -inf.")}),
  };
}

}  // namespace samewise::core
