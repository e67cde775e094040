// Reverse-mode differentiation, and what the gradient rules in the ops' records are written with.
#pragma once

#include "graph/graph.hpp"
#include "ops/expansion.hpp"

namespace samewise::core {

class BackwardPass;

// What a rule sees. It has the node's operands and attributes, and adds to the node's graph. A rule
// runs only if a gradient arrives at some result, and some operand wants one.
class Backward : public Expansion {
 public:
  Backward(BackwardPass& pass, const Node& node);

  const Node& node() const { return node_; }
  Term result(size_t index = 0) { return {*this, *node_.results[index]}; }
  const Terms& operands() const { return operands_; }

  bool has_seed(size_t result) const;
  // The gradient that arrives at a result, in its type; zeros if none does.
  Term seed(size_t result = 0);

  // Whether the operand is a float that depends on a differentiated input.
  bool wants(size_t operand) const;
  // Adds to the operand's gradient, if it wants one. `gradient` may be in a wider type.
  void give(size_t operand, const Term& gradient);

 private:
  BackwardPass& pass_;
  const Node& node_;
};

// See sw_graph_add_gradients. A null seed means ones.
Values add_gradients(Graph& graph, const Values& outputs, const Values& seeds,
                     const Values& inputs);

// These select rather than multiply, so that what is masked may be infinite or NaN.
inline Term only_where(const Term& condition, const Term& g) {
  return select(condition, g, g.filled(0));
}
inline Term except_where(const Term& condition, const Term& g) {
  return select(condition, g.filled(0), g);
}

// Whether x equals `extreme`, the maximum or minimum of a set that includes x. NaNs tie.
inline Term attains(const Term& x, const Term& extreme) {
  return apply(SW_OP_OR, compare(x, SW_COMPARE_EQ, extreme), compare(x, SW_COMPARE_NE, x));
}

}  // namespace samewise::core
