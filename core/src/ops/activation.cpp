#include <limits>
#include <numbers>

#include "ops/expansion.hpp"
#include "ops/vocabulary.hpp"

namespace samewise::core {
namespace {

Term sigmoid(const Term& x) { return x.filled(1) / (apply(SW_OP_EXP, apply(SW_OP_NEG, x)) + 1.0); }

// x * gate, for a gate that is 0 at -inf. The product's limit there is -0, not NaN.
Term gated(const Term& x, const Term& gate) {
  const Term at_limit = compare(x, SW_COMPARE_EQ, -std::numeric_limits<double>::infinity());
  return select(at_limit, x.filled(-0.0), x * gate);
}

Term silu(const Term& x, const Expansion&) { return gated(x, sigmoid(x)); }
Term logistic(const Term& x, const Expansion&) { return sigmoid(x); }
Term rsqrt(const Term& x, const Expansion&) { return x.filled(1) / apply(SW_OP_SQRT, x); }

Term gelu(const Term& x, const Expansion& e) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  const Term odd = e.integer("form") == SW_GELU_ERF
                       ? apply(SW_OP_ERF, x * (sqrt2 / 2))
                       : apply(SW_OP_TANH, (x + x * x * x * 0.044715) * (sqrt2 * inv_sqrtpi));
  return gated(x, (odd + 1.0) * 0.5);
}

Term softplus(const Term& x, const Expansion&) {
  const Term tail = apply(SW_OP_EXP, apply(SW_OP_NEG, apply(SW_OP_ABS, x)));
  return apply(SW_OP_MAXIMUM, x, x.filled(0)) + apply(SW_OP_LOG1P, tail);
}

// 16-bit types go through f32, and round once.
template <Term (*Formula)(const Term&, const Expansion&)>
Terms expand_smooth(Expansion& e) {
  return {cast(Formula(e.operand(0).widened(), e), e.operand(0).dtype())};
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

OpDef smooth(sw_op op, const char* name, const char* meaning, UlpBound bound,
             Terms (*decompose)(Expansion&), std::vector<AttributeDef> attributes = {}) {
  return {.op = op,
          .name = name,
          .signature = "(x) -> y",
          .meaning = meaning,
          .operands = {1},
          .dtypes = floats(),
          .attributes = std::move(attributes),
          .traits = SW_TRAIT_ELEMENTWISE,
          .accuracy = SW_ACCURACY_ULP,
          .bound = bound,
          .check = same_type,
          .decompose = decompose};
}

}  // namespace

// The bounds follow from the decompositions. In units of the roundoff u = EPS / 2, a function
// adds a relative error of 8 and an exact op adds 1; a relative error of n u is at most n ULP.
OpDefs activation_ops() {
  return {
      {.op = SW_OP_RELU,
       .name = "relu",
       .signature = "(x) -> y",
       .meaning = "maximum(x, 0), so NaN gives NaN.",
       .operands = {1},
       .dtypes = numbers(),
       .traits = SW_TRAIT_ELEMENTWISE | SW_TRAIT_ANY_ZERO_SIGN,
       .check = same_type,
       .decompose = expand_relu},
      {.op = SW_OP_LEAKY_RELU,
       .name = "leaky_relu",
       .signature = "(x) -> y",
       .meaning = "x * alpha where x < 0, else x.",
       .operands = {1},
       .dtypes = floats(),
       .attributes = {float_attribute("alpha", "It is first rounded to the type of x.")},
       .traits = SW_TRAIT_ELEMENTWISE,
       .check = same_type,
       .decompose = expand_leaky_relu},
      {.op = SW_OP_CLIP,
       .name = "clip",
       .signature = "(x, low, high) -> y",
       .meaning = "minimum(maximum(x, low), high). So any NaN gives NaN, and high wins over a "
                  "larger low.",
       .operands = {3},
       .dtypes = numbers(),
       .traits = SW_TRAIT_ELEMENTWISE | SW_TRAIT_ANY_ZERO_SIGN,
       .check = same_type,
       .decompose = expand_clip},
      smooth(SW_OP_SIGMOID, "sigmoid", "1 / (1 + e^-x).", {.ulps = 10, .tiny_floor = 1},
             expand_smooth<logistic>),
      // The sigmoid's floor is scaled by |x|, which is below 1024 where that matters.
      smooth(SW_OP_SILU, "silu", "x * sigmoid(x). -inf gives -0.", {.ulps = 11, .tiny_floor = 1024},
             expand_smooth<silu>),
      // erf and tanh are off by up to 7 u near -1, their arguments' errors included.
      smooth(SW_OP_GELU, "gelu",
             "x / 2 * (1 + erf(x / sqrt 2)), or x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 "
             "x^3))). -inf gives -0.",
             {.ulps = 4, .tiny_floor = 1, .input_floor = 2}, expand_smooth<gelu>,
             {choice_attribute("form", "Which of the two.",
                               {{"erf", SW_GELU_ERF}, {"tanh", SW_GELU_TANH}})}),
      smooth(SW_OP_SOFTPLUS, "softplus", "log(1 + e^x), with no overflow for a large x.",
             {.ulps = 17, .tiny_floor = 1}, expand_smooth<softplus>),
      smooth(SW_OP_RSQRT, "rsqrt", "1 / sqrt(x). -0 gives -inf.", {.ulps = 2},
             expand_smooth<rsqrt>),
  };
}

}  // namespace samewise::core
