// The transcendental functions.
#include <numbers>

#include "ops/family.hpp"

namespace samewise::core {
namespace {

// 1 - x^2, without its cancellation near 1.
Term one_less_square(In x) { return (1 - x) * (x + 1.0); }

Term asin_gradient(In x, In, In g) { return g / apply(SW_OP_SQRT, one_less_square(x)); }

Term erf_gradient(In x, In, In g) {
  return g * (apply(SW_OP_EXP, -(x * x)) * (2 * std::numbers::inv_sqrtpi));
}

// a^0 is flat in a, and 0^b is flat in b unless b is negative. The operands are changed there, not
// the results, so that a second gradient meets no 0 * inf either.
void pow_gradient(Backward& b) {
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
void atan2_gradient(Backward& b) {
  const Term rise = b.operand(0).widened();
  const Term run = b.operand(1).widened();
  const Term square = rise * rise + run * run;
  const Term at_origin = compare(square, SW_COMPARE_EQ, 0);
  const Term divisor = select(at_origin, square.filled(1), square);
  const Term g = except_where(at_origin, b.seed().widened());
  if (b.wants(0)) b.give(0, g * (run / divisor));
  if (b.wants(1)) b.give(1, -g * (rise / divisor));
}

constexpr Accuracy four_ulps = within_ulps(4, 1);

OpDef function(OpId id, const char* meaning, Term (*gradient)(In x, In y, In g)) {
  return elementwise_op(id, unary(), floats(), four_ulps, primitive, formula(gradient), meaning);
}

}  // namespace

OpDefs function_ops() {
  return {
      function({SW_OP_EXP, "exp", Since{1}}, "e^x. -inf gives 0.",
               [](In, In y, In g) { return g * y; }),
      function({SW_OP_EXPM1, "expm1", Since{1}}, "e^x - 1, accurate near 0. -inf gives -1.",
               [](In x, In, In g) { return g * apply(SW_OP_EXP, x); }),
      function({SW_OP_LOG, "log", Since{1}},
               "The natural logarithm. 0 gives -inf, and x < 0 gives NaN.",
               [](In x, In, In g) { return g / x; }),
      function({SW_OP_LOG1P, "log1p", Since{1}}, "log(1 + x), accurate near 0.",
               [](In x, In, In g) { return g / (x + 1.0); }),
      elementwise_op({SW_OP_POW, "pow", Since{1}}, binary(), floats(), four_ulps, primitive,
                     pow_gradient, "a^b, with the special cases of C: 1^NaN and NaN^0 are 1."),
      function({SW_OP_ERF, "erf", Since{1}}, "The error function.", erf_gradient),
      function({SW_OP_SIN, "sin", Since{1}}, "The sine, within its bound for every finite x.",
               [](In x, In, In g) { return g * apply(SW_OP_COS, x); }),
      function({SW_OP_COS, "cos", Since{1}}, "The cosine, within its bound for every finite x.",
               [](In x, In, In g) { return -g * apply(SW_OP_SIN, x); }),
      function({SW_OP_TAN, "tan", Since{1}}, "The tangent, within its bound for every finite x.",
               [](In, In y, In g) { return g * (y * y + 1.0); }),
      function({SW_OP_ASIN, "asin", Since{1}}, "The inverse sine. NaN outside [-1, 1].",
               asin_gradient),
      function({SW_OP_ACOS, "acos", Since{1}}, "The inverse cosine. NaN outside [-1, 1].",
               [](In x, In y, In g) { return -asin_gradient(x, y, g); }),
      function({SW_OP_ATAN, "atan", Since{1}}, "The inverse tangent.",
               [](In x, In, In g) { return g / (x * x + 1.0); }),
      elementwise_op({SW_OP_ATAN2, "atan2", Since{1}}, binary(), floats(), four_ulps, primitive,
                     atan2_gradient,
                     "The angle of the point (b, a), with the special cases of C for zeros and "
                     "infinities."),
      function({SW_OP_SINH, "sinh", Since{1}}, "The hyperbolic sine.",
               [](In x, In, In g) { return g * apply(SW_OP_COSH, x); }),
      function({SW_OP_COSH, "cosh", Since{1}}, "The hyperbolic cosine.",
               [](In x, In, In g) { return g * apply(SW_OP_SINH, x); }),
      function({SW_OP_TANH, "tanh", Since{1}},
               "The hyperbolic tangent. A large x gives 1, not NaN.",
               [](In, In y, In g) { return g * one_less_square(y); }),
      function({SW_OP_ASINH, "asinh", Since{1}}, "The inverse hyperbolic sine.",
               [](In x, In, In g) { return g / apply(SW_OP_SQRT, x * x + 1.0); }),
      function({SW_OP_ACOSH, "acosh", Since{1}}, "The inverse hyperbolic cosine. NaN below 1.",
               [](In x, In, In g) { return g / apply(SW_OP_SQRT, (x + -1.0) * (x + 1.0)); }),
      function({SW_OP_ATANH, "atanh", Since{1}},
               "The inverse hyperbolic tangent. NaN outside [-1, 1].",
               [](In x, In, In g) { return g / one_less_square(x); }),
  };
}

}  // namespace samewise::core
