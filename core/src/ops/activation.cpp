// Activations. They have gradients of their own, since those of their decompositions would have
// other kinks, or overflow.
#include <limits>
#include <numbers>

#include "ops/family.hpp"

namespace samewise::core {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

Term sigmoid(const Term& x) { return x.filled(1) / (apply(SW_OP_EXP, -x) + 1.0); }

// x * gate, for a gate that is 0 at -inf. The product's limit there is -0, not NaN.
Term gated(const Term& x, const Term& gate) {
  const Term at_limit = compare(x, SW_COMPARE_EQ, -std::numeric_limits<double>::infinity());
  return select(at_limit, x.filled(-0.0), x * gate);
}

Term silu(const Term& x) { return gated(x, sigmoid(x)); }
Term rsqrt(const Term& x) { return x.filled(1) / apply(SW_OP_SQRT, x); }

Term gelu(const Term& x) {
  const Term odd = x.expansion().integer("form") == SW_GELU_ERF
                       ? apply(SW_OP_ERF, x * (sqrt2 / 2))
                       : apply(SW_OP_TANH, (x + x * x * x * 0.044715) * (sqrt2 * inv_sqrtpi));
  return gated(x, (odd + 1.0) * 0.5);
}

Term softplus(const Term& x) {
  const Term tail = apply(SW_OP_EXP, -apply(SW_OP_ABS, x));
  return apply(SW_OP_MAXIMUM, x, x.filled(0)) + apply(SW_OP_LOG1P, tail);
}

// 16-bit types go through f32, and round once.
template <Term (*Formula)(const Term&)>
Terms expand_smooth(Expansion& e) {
  return {cast(Formula(e.operand(0).widened()), e.operand(0).dtype())};
}

Terms expand_relu(Expansion& e) {
  return {apply(SW_OP_MAXIMUM, e.operand(0), e.operand(0).filled(0))};
}

Terms expand_leaky_relu(Expansion& e) {
  const Term x = e.operand(0);
  return {select(compare(x, SW_COMPARE_LT, 0), x * e.real("alpha"), x)};
}

Terms expand_clip(Expansion& e) {
  return {apply(SW_OP_MINIMUM, apply(SW_OP_MAXIMUM, e.operand(0), e.operand(1)), e.operand(2))};
}

// It reads the result, which the next layer keeps anyway, so the operand need not be kept.
void relu_gradient(Backward& b) {
  b.give(0, except_where(compare(b.result(), SW_COMPARE_LE, 0), b.seed()));
}

void leaky_relu_gradient(Backward& b) {
  const Term g = b.seed();
  b.give(0, select(compare(b.operand(0), SW_COMPARE_GT, 0), g, g * b.real("alpha")));
}

// At a bound, x gets the whole gradient.
void clip_gradient(Backward& b) {
  const Term x = b.operand(0);
  const Term low = b.operand(1);
  const Term high = b.operand(2);
  const auto pass = [&](size_t operand, sw_op logic, const Term& first, const Term& second) {
    b.give(operand, only_where(apply(logic, first, second), b.seed()));
  };
  if (b.wants(0))
    pass(0, SW_OP_AND, compare(x, SW_COMPARE_GE, low), compare(x, SW_COMPARE_LE, high));
  if (b.wants(1))
    pass(1, SW_OP_AND, compare(x, SW_COMPARE_LT, low), compare(low, SW_COMPARE_LT, high));
  if (b.wants(2))
    pass(2, SW_OP_OR, compare(x, SW_COMPARE_GT, high), compare(high, SW_COMPARE_LT, low));
}

Term sigmoid_gradient(In, In y, In g) { return g * (y * (1 - y)); }
Term rsqrt_gradient(In, In y, In g) { return g * (y * y * y * -0.5); }
Term softplus_gradient(In x, In, In g) { return g * apply(SW_OP_SIGMOID, x); }

Term silu_gradient(In x, In, In g) {
  const Term gate = apply(SW_OP_SIGMOID, x);
  return g * (gate * (x * (1 - gate) + 1.0));
}

void gelu_gradient(Backward& b) {
  // Far out the slope is 0 or 1 in every type, and the powers of x would overflow.
  const Term given = b.operand(0).widened();
  const Term x = b.add(SW_OP_CLIP, {given, given.filled(-64), given.filled(64)});
  const Term g = b.seed().widened();
  if (b.integer("form") == SW_GELU_ERF) {
    const Term density = apply(SW_OP_EXP, x * x * -0.5) * (inv_sqrtpi / sqrt2);
    return b.give(0, g * ((apply(SW_OP_ERF, x * (sqrt2 / 2)) + 1.0) * 0.5 + x * density));
  }
  // (1 + tanh u) / 2 is the sigmoid of 2 u.
  constexpr double cubic = 0.044715;
  constexpr double factor = 2 * sqrt2 * inv_sqrtpi;
  const Term square = x * x;
  const Term gate = apply(SW_OP_SIGMOID, x * (square * cubic + 1.0) * factor);
  const Term inner_slope = (square * (3 * cubic) + 1.0) * factor;
  b.give(0, g * (gate * (x * (1 - gate) * inner_slope + 1.0)));
}

}  // namespace

// The bounds follow from the decompositions. In units of the roundoff u = EPS / 2, a function
// adds a relative error of 8 and an exact op adds 1; a relative error of n u is at most n ULP.
OpDefs activation_ops() {
  return {
      elementwise_op({SW_OP_RELU, "relu", Since{1}}, unary(), numbers(), exact_but_zero_sign,
                     composite(expand_relu), relu_gradient, "maximum(x, 0), so NaN gives NaN."),
      elementwise_op({SW_OP_LEAKY_RELU, "leaky_relu", Since{1}}, unary(), floats(), exact,
                     composite(expand_leaky_relu), leaky_relu_gradient,
                     "x * alpha where x < 0, else x.",
                     {float_attribute("alpha", "It is first rounded to the type of x.")}),
      elementwise_op({SW_OP_CLIP, "clip", Since{1}}, {"(x, low, high) -> y", 3}, numbers(),
                     exact_but_zero_sign, composite(expand_clip), clip_gradient,
                     "minimum(maximum(x, low), high). So any NaN gives NaN, and high wins over a "
                     "larger low."),
      elementwise_op({SW_OP_SIGMOID, "sigmoid", Since{1}}, unary(), floats(), within_ulps(10, 1),
                     composite(expand_smooth<sigmoid>), formula(sigmoid_gradient),
                     "1 / (1 + e^-x)."),
      // The sigmoid's floor is scaled by |x|, which is below 1024 where that matters.
      elementwise_op({SW_OP_SILU, "silu", Since{1}}, unary(), floats(), within_ulps(11, 1024),
                     composite(expand_smooth<silu>), formula(silu_gradient),
                     "x * sigmoid(x). -inf gives -0."),
      // erf and tanh are off by up to 7 u near -1, their arguments' errors included.
      elementwise_op(
          {SW_OP_GELU, "gelu", Since{1}}, unary(), floats(), within_ulps(4, 1, 2),
          composite(expand_smooth<gelu>), gelu_gradient,
          "x / 2 * (1 + erf(x / sqrt 2)), or x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 "
          "x^3))). -inf gives -0.",
          {choice_attribute("form", "Which of the two.",
                            {{"erf", SW_GELU_ERF}, {"tanh", SW_GELU_TANH}})}),
      elementwise_op({SW_OP_SOFTPLUS, "softplus", Since{1}}, unary(), floats(), within_ulps(17, 1),
                     composite(expand_smooth<softplus>), formula(softplus_gradient),
                     "log(1 + e^x), with no overflow for a large x."),
      elementwise_op({SW_OP_RSQRT, "rsqrt", Since{1}}, unary(), floats(), within_ulps(2),
                     composite(expand_smooth<rsqrt>), formula(rsqrt_gradient),
                     "1 / sqrt(x). -0 gives -inf."),
  };
}

}  // namespace samewise::core
