// An op's record: all that core knows of it. Each family's file in this folder holds its records.
#pragma once

#include <samewise/op_table.h>

#include <optional>
#include <vector>

#include "base/error.hpp"
#include "base/type.hpp"
#include "ops/attributes.hpp"

namespace samewise::core {

using Types = SmallVector<Type, 2>;
class Backward;
class Expansion;
class Term;
struct AxisFlow;
struct AxisQuery;
struct Node;
struct StridedLayout;

// The types of a body's inputs and outputs.
struct BodyTypes {
  Types inputs;
  Types outputs;
};

// A node that is being checked. Its attributes have the right names, kinds and choices.
struct Call : Attributes {
  Types operands;
  std::vector<BodyTypes> bodies;  // Of a control op.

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

// The op set that brought an op. A plugin of an earlier one is never offered the op.
struct Since {
  uint32_t opset;
};

struct OpId {
  OpId(sw_op op, const char* name, Since since) : op(op), name(name), since(since.opset) {}

  sw_op op;
  const char* name;
  uint32_t since;
};

// The operands and results in words, and the least and the most operands.
struct Signature {
  static constexpr size_t any_number = SIZE_MAX;
  Signature(const char* text, size_t least, size_t most) : text(text), least(least), most(most) {}
  Signature(const char* text, size_t count) : Signature(text, count, count) {}

  const char* text;
  size_t least, most;
};

// See sw_op_info.
struct Accuracy {
  sw_accuracy level;
  double ulps = 0, tiny_floor = 0, input_floor = 0, constant_floor = 0;
  bool any_zero_sign = false;
  // For a sum: whether these attributes make the op only pick elements, which is exact.
  bool (*only_picks)(const Attributes&) = nullptr;
};

// Who computes the op. With none of these, it is a primitive: each backend needs a kernel for it.
struct Kind {
  std::vector<Term> (*decompose)(Expansion&) = nullptr;
  // From the operand's layout to the result's, which is not empty. Nothing if that needs a copy.
  std::optional<StridedLayout> (*view)(const Node&, const StridedLayout&) = nullptr;
  bool is_control = false;
};

// How a gradient passes back through the op. Exactly one of these is set.
struct Gradient {
  void (*rule)(Backward&) = nullptr;
  // For an elementwise op of one operand x, with the result y: from the gradient g of y, that of x.
  Term (*formula)(const Term& x, const Term& y, const Term& g) = nullptr;
  bool by_decomposition = false;
  bool is_blocked = false;      // The results count as constants.
  const char* error = nullptr;  // The error message for a gradient that reaches the op.
};

// How an axis passes through the op. See graph/axes.hpp.
struct Axes {
  AxisFlow (*from_operand)(const AxisQuery&);
  // For an op that can make any part of its result although no operand has the axis.
  AxisFlow (*from_result)(const AxisQuery&) = nullptr;
  bool is_elementwise = false;  // Core then checks that the operands have one shape.
};

// What a profile shows, where that is more than reading the operands and writing the results.
struct Cost {
  double (*multiply_adds)(const Node&) = nullptr;
  bool reads_only_its_result = false;
};

// A field that cannot be left out of a record. It is made from a T, or from a T's first member.
template <class T>
struct Required : T {
  Required() = delete;  // The record lacks its field of type T.
  template <class From>
  Required(From from) : T{from} {}
};

// ops/family.hpp has the usual values of the fields. The traits of sw_op_info follow from them.
struct OpDef {
  OpId id;
  Signature signature;
  const char* meaning;
  Dtypes dtypes;  // Core checks the operand `typed_operand` against these.
  size_t typed_operand = 0;
  std::vector<AttributeDef> attributes;
  Required<Accuracy> accuracy;
  Types (*check)(const Call&);
  Required<Kind> kind;
  Required<Gradient> gradient;
  Required<Axes> axes;
  Cost cost;
};

using OpDefs = std::vector<OpDef>;

// Throws if a field is empty, or if two contradict each other. The table calls it for each record.
void check_record(const OpDef& def);

// Null if there is no such op.
const OpDef* find_op(sw_op op);
std::span<const sw_op_info> op_infos();
// The record of what sw_graph_add_body_input adds. It is not in the table.
const OpDef& body_input_op();

// The one shape and type check. Puts the attributes in the table's order, and gives the results.
Types check_node(const OpDef& def, std::string_view name, Call& call);

// `conv "stem"`, or `conv` for a node with no name.
std::string node_label(std::string_view op_name, std::string_view name);

}  // namespace samewise::core
