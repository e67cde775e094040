#include "ops/vocabulary.hpp"

namespace samewise::core {
namespace {

OpDef function(sw_op op, const char* name, const char* meaning, const char* signature = "(x) -> y",
               size_t operands = 1) {
  return {.op = op,
          .name = name,
          .signature = signature,
          .meaning = meaning,
          .operands = {operands},
          .dtypes = floats(),
          .traits = SW_TRAIT_ELEMENTWISE,
          .accuracy = SW_ACCURACY_ULP,
          .bound = {.ulps = 4, .tiny_floor = 1},
          .check = same_type};
}

}  // namespace

OpDefs function_ops() {
  return {
      function(SW_OP_EXP, "exp", "e^x. -inf gives 0."),
      function(SW_OP_EXPM1, "expm1", "e^x - 1, accurate near 0. -inf gives -1."),
      function(SW_OP_LOG, "log", "The natural logarithm. 0 gives -inf, and x < 0 gives NaN."),
      function(SW_OP_LOG1P, "log1p", "log(1 + x), accurate near 0."),
      function(SW_OP_POW, "pow", "a^b, with the special cases of C: 1^NaN and NaN^0 are 1.",
               "(a, b) -> y", 2),
      function(SW_OP_ERF, "erf", "The error function."),
      function(SW_OP_SIN, "sin", "The sine, within its bound for every finite x."),
      function(SW_OP_COS, "cos", "The cosine, within its bound for every finite x."),
      function(SW_OP_TAN, "tan", "The tangent, within its bound for every finite x."),
      function(SW_OP_ASIN, "asin", "The inverse sine. NaN outside [-1, 1]."),
      function(SW_OP_ACOS, "acos", "The inverse cosine. NaN outside [-1, 1]."),
      function(SW_OP_ATAN, "atan", "The inverse tangent."),
      function(SW_OP_ATAN2, "atan2",
               "The angle of the point (b, a), with the special cases of C for zeros and "
               "infinities.",
               "(a, b) -> y", 2),
      function(SW_OP_SINH, "sinh", "The hyperbolic sine."),
      function(SW_OP_COSH, "cosh", "The hyperbolic cosine."),
      function(SW_OP_TANH, "tanh", "The hyperbolic tangent. A large x gives 1, not NaN."),
      function(SW_OP_ASINH, "asinh", "The inverse hyperbolic sine."),
      function(SW_OP_ACOSH, "acosh", "The inverse hyperbolic cosine. NaN below 1."),
      function(SW_OP_ATANH, "atanh", "The inverse hyperbolic tangent. NaN outside [-1, 1]."),
  };
}

}  // namespace samewise::core
