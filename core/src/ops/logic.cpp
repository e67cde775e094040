#include "ops/vocabulary.hpp"

namespace samewise::core {
namespace {

Types check_compare(const Call& call) { return {{SW_BOOL, same_type(call)[0].shape}}; }

Types check_select(const Call& call) {
  call.need_dtype(0, "condition", {SW_BOOL});
  call.need_type(2, "b", call.operands[1]);
  return {call.operands[1]};
}

OpDef bitwise(sw_op op, const char* name, const char* signature, size_t operands, Dtypes dtypes,
              const char* meaning) {
  return {.op = op,
          .name = name,
          .signature = signature,
          .meaning = meaning,
          .operands = {operands},
          .dtypes = std::move(dtypes),
          .traits = SW_TRAIT_ELEMENTWISE,
          .check = same_type};
}

}  // namespace

OpDefs logic_ops() {
  const Dtypes bits = Dtypes{SW_BOOL} + integers();
  return {
      {.op = SW_OP_COMPARE,
       .name = "compare",
       .signature = "(a, b) -> bool",
       .meaning = "Compares a with b. With a NaN only ne is true. The two zeros are equal.",
       .operands = {2},
       .dtypes = Dtypes{SW_BOOL} + numbers(),
       .attributes = {choice_attribute("comparison", "The relation of a to b.",
                                       {{"eq", SW_COMPARE_EQ},
                                        {"ne", SW_COMPARE_NE},
                                        {"lt", SW_COMPARE_LT},
                                        {"le", SW_COMPARE_LE},
                                        {"gt", SW_COMPARE_GT},
                                        {"ge", SW_COMPARE_GE}})},
       .traits = SW_TRAIT_ELEMENTWISE,
       .check = check_compare},
      {.op = SW_OP_SELECT,
       .name = "select",
       .signature = "(condition: bool, a, b) -> y",
       .meaning = "a where the condition holds, else b. A NaN on the other side has no effect.",
       .operands = {3},
       .dtypes = every_dtype(),
       .typed_operand = 1,
       .traits = SW_TRAIT_ELEMENTWISE,
       .check = check_select},
      bitwise(SW_OP_AND, "and", "(a, b) -> y", 2, bits, "Bitwise and."),
      bitwise(SW_OP_OR, "or", "(a, b) -> y", 2, bits, "Bitwise or."),
      bitwise(SW_OP_XOR, "xor", "(a, b) -> y", 2, bits, "Bitwise exclusive or."),
      bitwise(SW_OP_NOT, "not", "(x) -> y", 1, bits, "Flips each bit; for bool, the truth."),
      bitwise(SW_OP_SHIFT_LEFT, "shift_left", "(x, count) -> y", 2, integers(),
              "A count that is negative, or the width or more, gives 0."),
      bitwise(SW_OP_SHIFT_RIGHT, "shift_right", "(x, count) -> y", 2, integers(),
              "Arithmetic for signed types. A count that is negative, or the width or more, "
              "gives 0, or -1 for a negative x."),
  };
}

}  // namespace samewise::core
