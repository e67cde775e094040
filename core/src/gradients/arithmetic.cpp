// Arithmetic, select and cast.
#include <cfloat>

#include "gradients/rule.hpp"

namespace samewise::core {
namespace {

void flat_rule(Backward&) {}

void add_rule(Backward& b) {
  b.give(0, b.seed());
  b.give(1, b.seed());
}

void sub_rule(Backward& b) {
  b.give(0, b.seed());
  if (b.wants(1)) b.give(1, -b.seed());
}

void neg_rule(Backward& b) { b.give(0, -b.seed()); }

void mul_rule(Backward& b) {
  for (const size_t i : {0, 1}) {
    if (b.wants(i)) b.give(i, b.seed().widened() * b.operand(1 - i).widened());
  }
}

// Dividing twice cannot overflow where the square of the divisor would.
void div_rule(Backward& b) {
  const Term g = b.seed().widened();
  const Term divisor = b.operand(1).widened();
  if (b.wants(0)) b.give(0, g / divisor);
  if (b.wants(1)) b.give(1, -g * (b.operand(0).widened() / divisor / divisor));
}

// a / b may round up to a whole number, so the quotient comes from the remainder itself.
void rem_rule(Backward& b) {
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

void abs_rule(Backward& b) {
  const Term x = b.operand(0);
  b.give(0, select(compare(x, SW_COMPARE_GT, 0), b.seed(),
                   only_where(compare(x, SW_COMPARE_LT, 0), -b.seed())));
}

Term sqrt_gradient(const Term&, const Term& y, const Term& g) { return g / (y * 2.0); }

// A tie splits evenly. With a NaN neither operand loses, so both get all.
template <int64_t Loses>
void extremum_rule(Backward& b) {
  const Term g = b.seed().widened();
  const Term share = select(compare(b.operand(0), SW_COMPARE_EQ, b.operand(1)), g * 0.5, g);
  for (const size_t i : {0, 1}) {
    if (b.wants(i)) b.give(i, except_where(compare(b.operand(i), Loses, b.operand(1 - i)), share));
  }
}

void select_rule(Backward& b) {
  if (b.wants(1)) b.give(1, only_where(b.operand(0), b.seed()));
  if (b.wants(2)) b.give(2, except_where(b.operand(0), b.seed()));
}

// Rounding counts as the identity, and saturation as a clip.
void cast_rule(Backward& b) {
  const sw_dtype to = b.dtype("to");
  if (b.integer("overflow") != SW_OVERFLOW_SATURATE || to == SW_F64) return b.give(0, b.seed());
  const double largest = to == SW_F16 ? 65504 : to == SW_BF16 ? 0x1.FEp127 : FLT_MAX;
  const Term size = apply(SW_OP_ABS, b.operand(0).widened());
  b.give(0, except_where(compare(size, SW_COMPARE_GT, largest), b.seed()));
}

}  // namespace

Rules arithmetic_rules() {
  return {{SW_OP_ADD, add_rule},
          {SW_OP_SUB, sub_rule},
          {SW_OP_MUL, mul_rule},
          {SW_OP_DIV, div_rule},
          {SW_OP_REM, rem_rule},
          {SW_OP_NEG, neg_rule},
          {SW_OP_ABS, abs_rule},
          {SW_OP_SIGN, flat_rule},
          {SW_OP_SQRT, unary_rule<sqrt_gradient>},
          {SW_OP_MINIMUM, extremum_rule<SW_COMPARE_GT>},
          {SW_OP_MAXIMUM, extremum_rule<SW_COMPARE_LT>},
          {SW_OP_ROUND, flat_rule},
          {SW_OP_SELECT, select_rule},
          {SW_OP_CAST, cast_rule}};
}

}  // namespace samewise::core
