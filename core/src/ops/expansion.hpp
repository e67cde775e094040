// The small language in which decompositions are written.
#pragma once

#include "ops/op.hpp"

struct sw_graph;

namespace samewise::core {

struct Node;
struct Value;

// A value of the graph that an Expansion builds.
class Term {
 public:
  Term(Expansion& expansion, const Value& value) : expansion_(&expansion), value_(&value) {}

  Expansion& expansion() const { return *expansion_; }
  const Value& value() const { return *value_; }
  const Type& type() const;
  sw_dtype dtype() const { return type().dtype; }
  const Ints& shape() const { return type().shape; }
  int64_t rank() const { return type().rank(); }

  // One number, in this term's type and shape.
  Term filled(double number) const;
  // f32 for a 16-bit float; else the term itself.
  Term widened() const;

 private:
  Expansion* expansion_;
  const Value* value_;
};

using Terms = std::vector<Term>;

// Builds the graph that defines one composite node. It has that node's attributes.
class Expansion : public Attributes {
 public:
  // Fills `definition`, which is empty.
  static void define(const Node& node, sw_graph& definition);

  // Adds nodes of that name to a graph that has others. It has no operands.
  Expansion(sw_graph& graph, std::string name) : graph_(graph), name_(std::move(name)) {}
  // Terms point to it.
  Expansion(const Expansion&) = delete;
  Expansion& operator=(const Expansion&) = delete;

  sw_graph& graph() const { return graph_; }
  const std::string& name() const { return name_; }
  size_t operand_count() const { return operands_.size(); }
  Term operand(size_t index) const { return operands_[index]; }

  Terms add_node(sw_op op, const Terms& operands, std::vector<Attribute> attributes = {});
  Term add(sw_op op, const Terms& operands, std::vector<Attribute> attributes = {});
  Term literal(const Type& type, const Floats& numbers);
  Term filled(const Type& type, double number);
  // In i64.
  Term iota(const Ints& shape, int64_t axis);
  // Copies the nodes of `body` that its outputs need, and gives those outputs.
  Terms inline_graph(const sw_graph& body, const Terms& operands);

 protected:
  Terms operands_;

 private:
  Expansion(const Node& node, sw_graph& graph);

  sw_graph& graph_;
  std::string name_;
};

// A decomposition calls this before it computes a table of indices or weights.
void check_table(int64_t rows, int64_t columns = 1);

Term apply(sw_op op, const Term& x);
Term apply(sw_op op, const Term& a, const Term& b);
Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);
inline Term operator-(const Term& x) { return apply(SW_OP_NEG, x); }
inline Term operator-(double a, const Term& b) { return b.filled(a) - b; }
inline Term operator+(const Term& a, double b) { return a + a.filled(b); }
inline Term operator*(const Term& a, double b) { return a * a.filled(b); }
inline Term operator/(const Term& a, double b) { return a / a.filled(b); }

Term compare(const Term& a, int64_t comparison, const Term& b);
Term compare(const Term& a, int64_t comparison, double b);
Term select(const Term& condition, const Term& a, const Term& b);
// To a float, or to an integer that holds every value.
Term cast(const Term& x, sw_dtype to);
Term reshape(const Term& x, const Ints& shape);
Term broadcast(const Term& x, const Ints& shape);
Term slice(const Term& x, int64_t axis, int64_t start, int64_t size, int64_t step = 1);
Term transpose(const Term& x, const Ints& permutation);
// An index that is out of range reads a zero.
Term gather(const Term& x, int64_t axis, const Term& indices);
Term matmul(const Term& a, const Term& b);
// Of each matrix in a batch.
Term matrix_transpose(const Term& x);
Term reduce(const Term& x, int64_t reduction, const Ints& axes);
// Reduces, and spreads the result over the shape of x again.
Term spread(const Term& x, int64_t reduction, const Ints& axes);
// Repeats x over the `axes` of `shape` that it lacks.
Term unreduce(const Term& x, const Ints& axes, const Ints& shape);

// The axes from `first` to below `rank`, without `but`.
Ints axes_from(int64_t first, int64_t rank, int64_t but = -1);
// How many elements a reduction over `axes` takes together.
double count_along(const Ints& shape, const Ints& axes);

}  // namespace samewise::core
