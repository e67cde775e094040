// Comparisons, select, and ops on bits.
#include "ops/family.hpp"

namespace samewise::core {
namespace {

Types check_compare(const Call& call) { return {{SW_BOOL, same_type(call)[0].shape}}; }

Types check_select(const Call& call) {
  call.need_dtype(0, "condition", {SW_BOOL});
  call.need_type(2, "b", call.operands[1]);
  return {call.operands[1]};
}

void select_gradient(Backward& b) {
  if (b.wants(1)) b.give(1, only_where(b.operand(0), b.seed()));
  if (b.wants(2)) b.give(2, except_where(b.operand(0), b.seed()));
}

OpDef bitwise(OpId id, Signature signature, Dtypes dtypes, const char* meaning) {
  return elementwise_op(id, signature, std::move(dtypes), exact, primitive, no_gradient, meaning);
}

}  // namespace

OpDefs logic_ops() {
  const Dtypes bits = Dtypes{SW_BOOL} + integers();
  OpDef select =
      elementwise_op({SW_OP_SELECT, "select", Since{1}}, {"(condition: bool, a, b) -> y", 3},
                     every_dtype(), exact, primitive, select_gradient,
                     "a where the condition holds, else b. A NaN on the other side has no effect.",
                     {}, check_select);
  select.typed_operand = 1;
  return {
      elementwise_op({SW_OP_COMPARE, "compare", Since{1}}, {"(a, b) -> bool", 2},
                     Dtypes{SW_BOOL} + numbers(), exact, primitive, no_gradient,
                     "Compares a with b. With a NaN only ne is true. The two zeros are equal.",
                     {choice_attribute("comparison", "The relation of a to b.",
                                       {{"eq", SW_COMPARE_EQ},
                                        {"ne", SW_COMPARE_NE},
                                        {"lt", SW_COMPARE_LT},
                                        {"le", SW_COMPARE_LE},
                                        {"gt", SW_COMPARE_GT},
                                        {"ge", SW_COMPARE_GE}})},
                     check_compare),
      select,
      bitwise({SW_OP_AND, "and", Since{1}}, binary(), bits, "Bitwise and."),
      bitwise({SW_OP_OR, "or", Since{1}}, binary(), bits, "Bitwise or."),
      bitwise({SW_OP_XOR, "xor", Since{1}}, binary(), bits, "Bitwise exclusive or."),
      bitwise({SW_OP_NOT, "not", Since{1}}, unary(), bits, "Flips each bit; for bool, the truth."),
      bitwise({SW_OP_SHIFT_LEFT, "shift_left", Since{1}}, {"(x, count) -> y", 2}, integers(),
              "A count that is negative, or the width or more, gives 0."),
      bitwise({SW_OP_SHIFT_RIGHT, "shift_right", Since{1}}, {"(x, count) -> y", 2}, integers(),
              "Arithmetic for signed types. A count that is negative, or the width or more, "
              "gives 0, or -1 for a negative x."),
  };
}

}  // namespace samewise::core
