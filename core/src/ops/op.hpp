// A row of the op table. Each family's file holds its rows, beside their checks.
#pragma once

#include <samewise/op_table.h>

#include <vector>

#include "base/error.hpp"
#include "base/type.hpp"
#include "ops/attributes.hpp"

namespace samewise::core {

using Types = std::vector<Type>;
class Expansion;
class Term;

// The types of a body's inputs and outputs.
struct Signature {
  Types inputs;
  Types outputs;
};

// A node that is being checked. Its attributes have the right names, kinds and choices.
struct Call : Attributes {
  Types operands;
  std::vector<Signature> bodies;  // Of a control op.

  // These throw a message that speaks of the operand as `role`.
  void need_operands(size_t count, std::string_view when) const;
  void need_dtype(size_t operand, std::string_view role, const Dtypes& allowed) const;
  void need_shape(size_t operand, std::string_view role, const Ints& shape) const;
  void need_type(size_t operand, std::string_view role, const Type& type) const;
  // An attribute that names an axis of the first operand.
  int64_t axis(std::string_view name = "axis") const;
  // A list attribute with `count` entries, none below `least`.
  const Ints& sized(std::string_view name, int64_t count, int64_t least) const;
  int64_t at_least(std::string_view name, int64_t least) const;
  // "result_type" of a sum of floats: the first operand's type, or f32 for a 16-bit one.
  sw_dtype sum_type() const;
};

// Thrown by a check that lists the operands in its own way.
struct DetailedError : Error {
  explicit DetailedError(const std::string& text) : Error(SW_INVALID_ARGUMENT, text) {}
};

struct Choice {
  const char* name;
  int64_t value;
  uint32_t since = 1;
};

struct AttributeDef {
  const char* name;
  sw_attribute_kind kind;
  const char* meaning;
  std::vector<Choice> choices;
};

// See sw_op_info.
struct UlpBound {
  double ulps = 0;
  double tiny_floor = 0;
  double input_floor = 0;
  double constant_floor = 0;
};

struct Arity {
  size_t least;
  size_t most = least;
};

struct OpDef {
  sw_op op;
  const char* name;
  const char* signature;
  const char* meaning;
  Arity operands;
  Dtypes dtypes;  // Core checks the operand `typed_operand` against these.
  size_t typed_operand = 0;
  std::vector<AttributeDef> attributes;
  uint32_t traits = 0;  // For an elementwise op, core checks that the shapes are equal.
  sw_accuracy accuracy = SW_ACCURACY_EXACT;
  UlpBound bound;
  Types (*check)(const Call&);
  std::vector<Term> (*decompose)(Expansion&) = nullptr;
  uint32_t since = 1;
  const char* group = nullptr;  // Set by the table.
};

using OpDefs = std::vector<OpDef>;

OpDefs arithmetic_ops();
OpDefs logic_ops();
OpDefs conversion_ops();
OpDefs function_ops();
OpDefs movement_ops();
OpDefs reduction_ops();
OpDefs contraction_ops();
OpDefs window_ops();
OpDefs random_ops();
OpDefs control_ops();
OpDefs activation_ops();
OpDefs normalisation_ops();
OpDefs attention_ops();
OpDefs recurrent_ops();
OpDefs resize_ops();
OpDefs quantisation_ops();

// Null if there is no such op.
const OpDef* find_op(sw_op op);
std::span<const sw_op_info> op_infos();
sw_accuracy node_accuracy(const sw_node& node);

// The one shape and type check. Puts the attributes in the table's order, and gives the results.
Types check_node(const OpDef& def, std::string_view name, Call& call);

// `conv "stem"`, or `conv` for a node with no name.
std::string node_label(std::string_view op_name, std::string_view name);

}  // namespace samewise::core
