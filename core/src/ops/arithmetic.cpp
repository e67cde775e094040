#include "ops/vocabulary.hpp"

namespace samewise::core {
namespace {

Types check_div(const Call& call) {
  const bool is_true = call.integer("division") == SW_DIVISION_TRUE;
  if (is_true != is_float(call.operands[0].dtype)) {
    invalid("\"division\" must be true for floats, and truncate or floor for integers");
  }
  return same_type(call);
}

OpDef row(sw_op op, const char* name, size_t operands, Dtypes dtypes, const char* meaning) {
  return {.op = op,
          .name = name,
          .signature = operands == 1 ? "(x) -> y" : "(a, b) -> y",
          .meaning = meaning,
          .operands = {operands},
          .dtypes = std::move(dtypes),
          .traits = SW_TRAIT_ELEMENTWISE,
          .check = same_type};
}

OpDef extremum(sw_op op, const char* name, const char* meaning) {
  OpDef def = row(op, name, 2, numbers(), meaning);
  def.traits |= SW_TRAIT_ANY_ZERO_SIGN;
  return def;
}

}  // namespace

OpDefs arithmetic_ops() {
  const Choice truncate{"truncate", SW_DIVISION_TRUNCATE};
  const Choice floor{"floor", SW_DIVISION_FLOOR};

  OpDef div =
      row(SW_OP_DIV, "div", 2, numbers(), "a / b. For integers, x / 0 is 0 and MIN / -1 is MIN.");
  div.attributes = {choice_attribute("division", "true for floats; for integers, how to round.",
                                     {{"true", SW_DIVISION_TRUE}, truncate, floor})};
  div.check = check_div;

  OpDef rem = row(SW_OP_REM, "rem", 2, numbers(),
                  "The remainder of a / b. For integers, x rem 0 is x and MIN rem -1 is 0. For "
                  "floats, truncate is C's fmod; floor adds b to a non-zero fmod whose sign is "
                  "not b's, and gives a zero the sign of b.");
  rem.attributes = {choice_attribute(
      "division", "truncate gives the sign of a; floor gives the sign of b.", {truncate, floor})};

  OpDef round = row(SW_OP_ROUND, "round", 1, floats(),
                    "Rounds to a whole number and keeps the sign of x: in every half mode, "
                    "0.49999997 gives 0 and -0.4 gives -0.");
  round.attributes = {rounding_attribute("half_up takes ties toward +inf, half_down toward -inf.")};

  return {
      row(SW_OP_ADD, "add", 2, numbers(), "a + b. Integers wrap."),
      row(SW_OP_SUB, "sub", 2, numbers(), "a - b. Integers wrap."),
      row(SW_OP_MUL, "mul", 2, numbers(), "a * b. Integers wrap."),
      div,
      rem,
      row(SW_OP_NEG, "neg", 1, numbers(), "-x. Integers wrap, and 0.0 gives -0.0."),
      row(SW_OP_ABS, "abs", 1, numbers(), "|x|. The lowest integer gives itself."),
      row(SW_OP_SIGN, "sign", 1, numbers(), "-1 or 1. NaN and both zeros give themselves."),
      row(SW_OP_SQRT, "sqrt", 1, floats(), "The correctly rounded root. -0 gives -0."),
      extremum(SW_OP_MINIMUM, "minimum", "The smaller operand; NaN if either is NaN."),
      extremum(SW_OP_MAXIMUM, "maximum", "The larger operand; NaN if either is NaN."),
      round,
  };
}

}  // namespace samewise::core
