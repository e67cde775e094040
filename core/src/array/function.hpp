// A row of the array library's table, and one call of it. Each family's file holds its rows.
#pragma once

#include <samewise/array.h>

#include "graph/graph.hpp"
#include "ops/expansion.hpp"

namespace samewise::core::array {

class FunctionCall;

// A signature is as in Python: "take(x, indices: own, axis: int = None, *, flag: bool = False)".
//  - A parameter with no type is a value. A number there takes the type of the other such values,
//    unless the type is `own`. `values` is a list, and `*name` a list that Python spreads.
//  - The other types are int, float, bool, str, ints, floats, pairs, dtype and out_of_range. A `?`
//    after one lets it take None, as a default of None does.
//  - "-> 2" or "-> list" follows if there is not just one result.
//  - Last, "as round(rounding=floor)" names the function's op, and fixes some of its attributes. By
//    default it is the op of the function's name. A parameter that has no type, and is named like
//    one of that op's attributes, takes that attribute's values.
// An op that has no row of its name gets one, with all its operands and attributes.
struct FunctionDef {
  using One = Term (*)(FunctionCall&);
  using Many = Terms (*)(FunctionCall&);

  std::string signature;
  const char* meaning = nullptr;  // By default, the op's.
  std::variant<One, Many> build;  // By default, FunctionCall::add_op.
};

using FunctionDefs = std::vector<FunctionDef>;

FunctionDefs elementwise_functions();
FunctionDefs formula_functions();
FunctionDefs making_functions();
FunctionDefs movement_functions();
FunctionDefs indexing_functions();
FunctionDefs reduction_functions();
FunctionDefs matmul_functions();
FunctionDefs einsum_functions();
FunctionDefs fft_functions();
FunctionDefs layer_functions();

// A row, with its signature parsed.
struct Function : sw_function_info {
  std::variant<FunctionDef::One, FunctionDef::Many> build;
  const sw_op_info* op = nullptr;
  std::vector<Attribute> fixed_attributes;
};

// Sorted by name.
const std::vector<Function>& all_functions();
const Function& function_named(std::string_view name);

// See `require_range` in array.h.
struct RangeCheck {
  Term indices;
  int64_t least;
  int64_t most;
  std::string message;
};

// The values among the arguments are its operands, in order and with numbers made constants. The
// others are its attributes. An argument that is None is left out.
class FunctionCall : public Expansion {
 public:
  FunctionCall(Graph& graph, const Function& function, const sw_call_args& args);

  const Terms& operands() const { return operands_; }
  // Not for a list of values.
  const sw_argument& argument(std::string_view name) const;
  bool has(std::string_view name) const { return argument(name).kind != SW_ARGUMENT_NONE; }
  bool flag(std::string_view name) const { return integer(name) != 0; }
  int64_t integer_or(std::string_view name, int64_t absent) const;
  // The argument "axis", as an axis of the first operand.
  int64_t axis() const { return resolve_axis(integer("axis"), operand(0).rank()); }
  // The argument "axis", as distinct axes in rising order. None means all.
  Ints axes(int64_t rank) const;
  // Unlike `filled`, it keeps all 64 bits.
  Term i64(int64_t number);

  // Adds the function's op. An attribute that is not `given` is the fixed one, or the argument of
  // its name. An elementwise op broadcasts, and "axis" may be negative.
  Terms add_op(Terms operands, std::vector<Attribute> given = {});

  std::vector<RangeCheck> range_checks;

 private:
  Term constant(sw_dtype dtype, const sw_argument& number);

  const Function& function_;
  SmallVector<sw_argument, 8> arguments_;  // One for each parameter.
};

// Helpers that several families share.
Ints joined(Ints front, const Ints& back);
// An operand that must be a float.
Term float_operand(const FunctionCall& call, size_t index = 0);
// The sizes of the axes from `first` to below `end`. A negative one counts from the end.
Ints sizes_of(const Term& x, int64_t first, int64_t end);
// In i64. A u64 that is too large for that stays large, and does not wrap.
Term as_index(const Term& x);
// x, with its leading axes broadcast to `batch`, and its last `kept` ones as they are.
Term with_batch(const Term& x, const Ints& batch, int64_t kept);
// The new axes are those of the result, in rising order.
Term expand_dims(const Term& x, const Ints& axes);
Term move_axis(const Term& x, int64_t from, int64_t to);
// The first operand, and the argument "axis". If that is None, the operand is flattened.
std::pair<Term, int64_t> operand_and_axis(const FunctionCall& call);
// The parts between the separators that no bracket encloses, without their spaces at either end.
std::vector<std::string_view> split_text(std::string_view text, char separator);

}  // namespace samewise::core::array
