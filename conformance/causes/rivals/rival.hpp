// Rivals: other meanings that an op could have had.
#pragma once

#include "conformance/causes/direct_causes.hpp"
#include "conformance/judge/bands.hpp"

namespace samewise::conformance {

// What a rival says a node gives. Nothing if the rival does not apply to that node.
using Prediction = std::optional<Judge::Results>;

// An element of the subject's first result that is out of bounds.
struct WrongElement {
  size_t index;
  double got;
  double truth;
  double x, x2;  // The first two operands at that index; 0 if one is missing, or has another size.
};

// A node as a rival sees it, with the ways to say what it gives instead. Any of them may throw
// core's error for a node that is invalid, which also means that the rival does not apply.
struct NodeView {
  using Change = std::function<double(double)>;
  // Of the first two operands' elements; b is 0 if there is only one.
  using Formula = std::function<double(double a, double b)>;
  using Test = std::function<bool(const WrongElement&)>;

  const Judge& judge;
  const Case& graph;
  const Node& node;
  const Judge::Operands& operands;
  const Judge::Results& truth;
  Tensors actual;  // The subject's results, if they are outputs of the case; else empty.

  const Tensor& value(size_t operand) const { return operands.at(operand)->value; }
  Tensors values() const { return list_of(operands, &Expected::value); }
  Numbers x(size_t operand = 0) const { return numbers_of(value(operand)); }
  Shape shape(size_t operand = 0) const { return value(operand).shape(); }
  // Of the operand that holds the data, and of the first result.
  sw_dtype dtype() const;
  sw_dtype result_dtype() const { return truth[0].value.dtype(); }
  Numbers true_numbers() const;
  // Whether the subject's first result is known, and has this shape.
  bool gave(const Shape& shape) const { return !actual.empty() && actual[0].shape() == shape; }
  bool is(std::string_view attribute, int64_t choice) const { return node.is(attribute, choice); }
  // The node that makes a value. Null for a source, or if `op` is given and the node has another.
  const Node* producer(Ref ref, sw_op op = 0) const;
  // The reference's value of anything in the case.
  Tensor value_of(Ref ref) const;
  // The reference's first result of any node.
  Tensor run(const Node& other, const Tensors& on) const { return judge.compute(other, on)[0]; }

  // Another node on the same operands, or on other ones.
  Prediction as(const Node& other) const { return judge.expect(other, operands); }
  Prediction as(const Node& other, const Tensors& tensors) const;
  Prediction with(const Attribute& attribute) const;
  // The node with its data and its result in another float type.
  Prediction in_type(sw_dtype other) const;
  Prediction with_operand(size_t operand, const Tensor& tensor) const;
  Prediction with_operand(size_t operand, const Change& change) const;
  // With a change to each float operand, or to those whose bits are set in `mask`.
  Prediction with_floats(const Change& change, unsigned mask = ~0U) const;

  // These numbers as the first result, each allowed the error that the true one is.
  Prediction giving(const Numbers& y) const;
  Prediction giving(const Tensor& exact) const;
  Prediction giving_words(const Ints& words) const;
  // For an elementwise op. The second is for integers, whose words it takes and gives.
  Prediction each(const Formula& formula) const;
  Prediction each_word(const std::function<int64_t(int64_t a, int64_t b)>& formula) const;

  // The true results, but the subject's own first result wherever the test accepts it. This is for
  // faults that have a signature but no one value. It needs `actual`.
  Prediction accepting(const Test& test) const;
};

using Ops = std::vector<sw_op>;
using Rewrite = std::function<Prediction(const NodeView&)>;

// A rival of a lower rank is named rather than one of a higher rank that fits too.
enum class Rank {
  certain,   // The input leaves room for no other cause.
  specific,  // One wrong formula.
  derived,   // A misread attribute or operand, from the op table. Runners have ONNX's schemas.
  general,   // A kind of fault that several formulas share.
  vague      // A description that fits any small error.
};

struct RivalOptions {
  Rank rank = Rank::specific;
  // Whether it may hold at some elements and not at others, in no simple pattern. That is safe
  // where the rival departs from the truth only on a narrow class of inputs.
  bool may_be_patchy = false;
  // Too many faults look like it, so it only takes further cases of an op that has shown its cause.
  bool only_confirms = false;
  const char* asked = nullptr;     // An enumerated attribute, whose value the report names.
  const char* argument = nullptr;  // For the {} of the cause's sentence; by default the node's op.
};

// One way in which a cause can happen. A cause may have several.
struct Rival : RivalOptions {
  const CauseEntry* cause;
  Ops ops;  // Empty means any.
  Rewrite rewrite;
  // Its sentence is of arithmetic, so it is as true of an ONNX op that has such a step inside.
  bool holds_inside = false;
};

// Shorthands for the files in this folder.
namespace rivals {

using View = const NodeView&;
using Wrong = const WrongElement&;

inline constexpr RivalOptions certain{Rank::certain};
inline constexpr RivalOptions general{Rank::general};
inline constexpr RivalOptions vague{Rank::vague};
inline constexpr RivalOptions patchy{.may_be_patchy = true};
inline const Ops any_op;

// Calls `rewrite(view, arguments...)`.
template <class Function, class... Arguments>
Rewrite curried(Function rewrite, Arguments... arguments) {
  return [=](View v) { return rewrite(v, arguments...); };
}
// The node with another attribute.
Rewrite setting(const Attribute& attribute);
// The node with every element of an operand set to `value`.
Rewrite filling(size_t operand, double value);
// An elementwise formula in place of the op.
Rewrite computing(const NodeView::Formula& formula);

// Applies a non-decreasing function, such as a rounding, to the first result.
Prediction then(Prediction results, const NodeView::Change& change);
Tensor filled(sw_dtype dtype, const Shape& shape, double value);
Tensor reshaped(const Tensor& tensor, const Shape& shape);

}  // namespace rivals
}  // namespace samewise::conformance
