// Rivals: other meanings that an op could have had.
#pragma once

#include "conformance/judge/bands.hpp"

namespace samewise::conformance::rivals {

// What a rival says a node gives. Nothing if the rival has no bearing on that node.
using Prediction = std::optional<Judge::Results>;

// A node as a rival sees it, with the ways to say what it gives instead. Any of them may throw
// core's error for a node that is invalid, which also means that the rival has no bearing.
struct NodeView {
  using Change = std::function<double(double)>;
  // Of the first two operands' elements; b is 0 if there is only one.
  using Formula = std::function<double(double a, double b)>;
  using Test = std::function<bool(size_t i, double y)>;

  const Judge& judge;
  const Case& graph;
  const Node& node;
  const Judge::Operands& operands;
  const Judge::Results& truth;
  Tensors actual;  // The subject's results, if they are outputs of the case; else empty.

  const Tensor& value(size_t operand) const { return operands.at(operand)->value; }
  Tensors values() const;
  Numbers x(size_t operand = 0) const { return numbers_of(value(operand)); }
  Shape shape(size_t operand = 0) const { return value(operand).shape(); }
  // Of the operand that holds the data, and of the first result.
  sw_dtype dtype() const;
  sw_dtype result_dtype() const { return truth[0].value.dtype(); }
  Numbers true_numbers() const;
  bool is(std::string_view attribute, int64_t choice) const {
    return node.has(attribute) && node.integer(attribute) == choice;
  }
  // The node that makes an operand, or null; and the reference's value of anything in the case.
  const Node* producer(Ref ref) const { return ref.is_source() ? nullptr : &graph.nodes[ref.node]; }
  Tensor value_of(Ref ref) const;

  // Another node on the same operands, or on other ones.
  Prediction as(const Node& other) const { return judge.expect(other, operands); }
  Prediction as(const Node& other, const Tensors& tensors) const;
  Prediction with(const Attribute& attribute) const;
  Prediction with_operand(size_t operand, const Tensor& tensor) const;
  Prediction with_operand(size_t operand, const Change& change) const;
  // With a change to each float operand, or to those whose bits are set in `mask`.
  Prediction with_floats(const Change& change, unsigned mask = ~0U) const;

  // These numbers as the first result, each allowed the error that the true one is.
  Prediction giving(const Numbers& y) const;
  Prediction giving(const Tensor& exact) const;
  // For an elementwise op. The second is for integers, whose words it takes and gives.
  Prediction each(const Formula& formula) const;
  Prediction each_word(const std::function<int64_t(int64_t a, int64_t b)>& formula) const;

  // The true results, but the subject's own first result wherever the test takes it. This is for
  // faults that have a signature but no one value. It needs `actual`.
  Prediction accepting(const Test& test) const;
};

// A rising change to the first result, such as a rounding.
Prediction then(Prediction results, const NodeView::Change& change);

struct Rival {
  // A rival of a lower rank is named rather than one of a higher rank that fits too.
  enum Rank {
    certain,   // The input leaves room for no other cause.
    specific,  // One wrong formula.
    general,   // A kind of fault that several formulas share.
    vague      // A description that fits whatever is near.
  };

  const char* id;
  std::string text;        // If it ends with ": ", the op's name follows.
  std::vector<sw_op> ops;  // Empty means any.
  std::function<Prediction(const NodeView&)> rewrite;
  Rank rank = specific;
  // Whether it may hold at some elements and not at others, in no simple pattern. That is safe
  // where the rival departs from the truth only on a narrow class of inputs.
  bool may_be_patchy = false;
  // If set, "; half to even was asked" follows the text, from this attribute.
  const char* asked = nullptr;
  // Too many faults look like it, so it only takes further cases of an op that has shown its id.
  bool only_confirms = false;
};

// Several rivals may share an id, as variants of one fault.
using Rivals = std::vector<Rival>;
const Rivals& all_rivals();

// The node with another value of an enumerated attribute.
Rival choice_rival(const char* id, std::string text, std::vector<sw_op> ops, const char* attribute,
                   int64_t value, Rival::Rank rank = Rival::specific);

Rivals rounding_rivals();
Rivals integer_rivals();
Rivals special_value_rivals();
Rivals formula_rivals();
Rivals norm_rivals();
Rivals precision_rivals();
Rivals window_rivals();
Rivals indexing_rivals();
Rivals fusion_rivals();
Rivals gradient_rivals();

}  // namespace samewise::conformance::rivals
