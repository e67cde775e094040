// Activations and dropout. Their decompositions would give other kinks, or overflow.
#include <numbers>

#include "gradients/rule.hpp"

namespace samewise::core {
namespace {

// It reads the result, which the next layer keeps anyway, so the operand need not be kept.
void relu_rule(Backward& b) {
  b.give(0, except_where(compare(b.result(), SW_COMPARE_LE, 0), b.seed()));
}

void leaky_relu_rule(Backward& b) {
  const Term g = b.seed();
  b.give(0, select(compare(b.operand(0), SW_COMPARE_GT, 0), g, g * b.real("alpha")));
}

// At a bound, x gets all.
void clip_rule(Backward& b) {
  const Term x = b.operand(0);
  const Term low = b.operand(1);
  const Term high = b.operand(2);
  const auto pass = [&](size_t operand, const Term& first, const Term& second) {
    b.give(operand, only_where(apply(SW_OP_AND, first, second), b.seed()));
  };
  if (b.wants(0)) pass(0, compare(x, SW_COMPARE_GE, low), compare(x, SW_COMPARE_LE, high));
  if (b.wants(1)) pass(1, compare(x, SW_COMPARE_LT, low), compare(low, SW_COMPARE_LT, high));
  if (b.wants(2)) {
    const Term wins =
        apply(SW_OP_OR, compare(x, SW_COMPARE_GT, high), compare(high, SW_COMPARE_LT, low));
    b.give(2, only_where(wins, b.seed()));
  }
}

Term sigmoid_gradient(const Term&, const Term& y, const Term& g) { return g * (y * (1 - y)); }
Term rsqrt_gradient(const Term&, const Term& y, const Term& g) { return g * (y * y * y * -0.5); }

Term softplus_gradient(const Term& x, const Term&, const Term& g) {
  return g * apply(SW_OP_SIGMOID, x);
}

Term silu_gradient(const Term& x, const Term&, const Term& g) {
  const Term gate = apply(SW_OP_SIGMOID, x);
  return g * (gate * (x * (1 - gate) + 1.0));
}

void gelu_rule(Backward& b) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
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

void dropout_rule(Backward& b) {
  b.give(0, only_where(b.result(1), b.seed() * (1 / (1 - b.real("rate")))));
}

}  // namespace

Rules activation_rules() {
  return {{SW_OP_RELU, relu_rule},
          {SW_OP_LEAKY_RELU, leaky_relu_rule},
          {SW_OP_CLIP, clip_rule},
          {SW_OP_SIGMOID, unary_rule<sigmoid_gradient>},
          {SW_OP_SILU, unary_rule<silu_gradient>},
          {SW_OP_GELU, gelu_rule},
          {SW_OP_SOFTPLUS, unary_rule<softplus_gradient>},
          {SW_OP_RSQRT, unary_rule<rsqrt_gradient>},
          {SW_OP_DROPOUT, dropout_rule}};
}

}  // namespace samewise::core
