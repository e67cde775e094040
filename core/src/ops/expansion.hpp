// Adds nodes to a graph, for a decomposition, a gradient or a function of the array library.
#pragma once

#include "array/term.hpp"

struct sw_graph;

namespace samewise::core {

struct Node;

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

}  // namespace samewise::core
