// The transcendental functions.
#include <numbers>

#include "gradients/rule.hpp"

namespace samewise::core {
namespace {

using In = const Term&;

// 1 - x^2, without its cancellation near 1.
Term one_less_square(In x) { return (1 - x) * (x + 1.0); }

Term exp_gradient(In, In y, In g) { return g * y; }
Term expm1_gradient(In x, In, In g) { return g * apply(SW_OP_EXP, x); }
Term log_gradient(In x, In, In g) { return g / x; }
Term log1p_gradient(In x, In, In g) { return g / (x + 1.0); }
Term sin_gradient(In x, In, In g) { return g * apply(SW_OP_COS, x); }
Term cos_gradient(In x, In, In g) { return -g * apply(SW_OP_SIN, x); }
Term tan_gradient(In, In y, In g) { return g * (y * y + 1.0); }
Term asin_gradient(In x, In, In g) { return g / apply(SW_OP_SQRT, one_less_square(x)); }
Term acos_gradient(In x, In y, In g) { return -asin_gradient(x, y, g); }
Term atan_gradient(In x, In, In g) { return g / (x * x + 1.0); }
Term sinh_gradient(In x, In, In g) { return g * apply(SW_OP_COSH, x); }
Term cosh_gradient(In x, In, In g) { return g * apply(SW_OP_SINH, x); }
Term tanh_gradient(In, In y, In g) { return g * one_less_square(y); }
Term asinh_gradient(In x, In, In g) { return g / apply(SW_OP_SQRT, x * x + 1.0); }
Term acosh_gradient(In x, In, In g) { return g / apply(SW_OP_SQRT, (x + -1.0) * (x + 1.0)); }
Term atanh_gradient(In x, In, In g) { return g / one_less_square(x); }

Term erf_gradient(In x, In, In g) {
  return g * (apply(SW_OP_EXP, -(x * x)) * (2 * std::numbers::inv_sqrtpi));
}

// a^0 is flat in a, and 0^b is flat in b unless b is negative. The operands are changed there, not
// the results, so that a second gradient meets no 0 * inf either.
void pow_rule(Backward& b) {
  const Term base = b.operand(0).widened();
  const Term power = b.operand(1).widened();
  const Term g = b.seed().widened();
  if (b.wants(0)) {
    const Term is_flat = compare(power, SW_COMPARE_EQ, 0);
    const Term is_pole = apply(SW_OP_AND, is_flat, compare(base, SW_COMPARE_EQ, 0));
    const Term lowered = apply(SW_OP_POW, base, except_where(is_pole, power + -1.0));
    const Term slope = power * lowered;
    const Term is_undefined = compare(slope, SW_COMPARE_NE, slope);
    b.give(0, except_where(apply(SW_OP_AND, is_flat, is_undefined), g * slope));
  }
  if (b.wants(1)) {
    const Term is_flat =
        apply(SW_OP_AND, compare(base, SW_COMPARE_EQ, 0), compare(power, SW_COMPARE_GE, 0));
    const Term logarithm = apply(SW_OP_LOG, select(is_flat, base.filled(1), base));
    b.give(1, g * (b.result().widened() * logarithm));
  }
}

// The origin gives zeros.
void atan2_rule(Backward& b) {
  const Term rise = b.operand(0).widened();
  const Term run = b.operand(1).widened();
  const Term square = rise * rise + run * run;
  const Term at_origin = compare(square, SW_COMPARE_EQ, 0);
  const Term divisor = select(at_origin, square.filled(1), square);
  const Term g = except_where(at_origin, b.seed().widened());
  if (b.wants(0)) b.give(0, g * (run / divisor));
  if (b.wants(1)) b.give(1, -g * (rise / divisor));
}

}  // namespace

Rules function_rules() {
  return {{SW_OP_EXP, unary_rule<exp_gradient>},
          {SW_OP_EXPM1, unary_rule<expm1_gradient>},
          {SW_OP_LOG, unary_rule<log_gradient>},
          {SW_OP_LOG1P, unary_rule<log1p_gradient>},
          {SW_OP_POW, pow_rule},
          {SW_OP_ERF, unary_rule<erf_gradient>},
          {SW_OP_SIN, unary_rule<sin_gradient>},
          {SW_OP_COS, unary_rule<cos_gradient>},
          {SW_OP_TAN, unary_rule<tan_gradient>},
          {SW_OP_ASIN, unary_rule<asin_gradient>},
          {SW_OP_ACOS, unary_rule<acos_gradient>},
          {SW_OP_ATAN, unary_rule<atan_gradient>},
          {SW_OP_ATAN2, atan2_rule},
          {SW_OP_SINH, unary_rule<sinh_gradient>},
          {SW_OP_COSH, unary_rule<cosh_gradient>},
          {SW_OP_TANH, unary_rule<tanh_gradient>},
          {SW_OP_ASINH, unary_rule<asinh_gradient>},
          {SW_OP_ACOSH, unary_rule<acosh_gradient>},
          {SW_OP_ATANH, unary_rule<atanh_gradient>}};
}

}  // namespace samewise::core
