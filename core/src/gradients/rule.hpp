// How a gradient passes back through one node. Each op family has a file of such rules. A
// composite without one is differentiated through its decomposition.
#pragma once

#include "graph/graph.hpp"
#include "ops/expansion.hpp"

namespace samewise::core {

class Sweep;

// What a rule sees. It has the node's operands and attributes, and adds to the node's graph. A rule
// runs only if a gradient arrives at some result, and some operand wants one.
class Backward : public Expansion {
 public:
  Backward(Sweep& sweep, const Node& node);

  const Node& node() const { return node_; }
  Term result(size_t index = 0) { return {*this, *node_.results[index]}; }

  bool has_seed(size_t result) const;
  // The gradient that arrives at a result, in its type; zeros if none does.
  Term seed(size_t result = 0);

  // Whether the operand is a float that depends on what is differentiated by.
  bool wants(size_t operand) const;
  // Adds to the operand's gradient, if it wants one. `gradient` may be in a wider type.
  void give(size_t operand, const Term& gradient);

 private:
  Sweep& sweep_;
  const Node& node_;
};

struct Rule {
  sw_op op;
  void (*apply)(Backward&);
};
using Rules = std::vector<Rule>;

Rules activation_rules();
Rules arithmetic_rules();
Rules contraction_rules();
Rules control_rules();
Rules function_rules();
Rules movement_rules();
Rules normalisation_rules();
Rules reduction_rules();
Rules window_rules();

// Null if the op has none.
const Rule* find_rule(sw_op op);

// The rule of an elementwise op of one operand, from a formula in its operand x, its result y and
// the seed g. 16-bit types go through f32.
template <Term (*Formula)(const Term& x, const Term& y, const Term& g)>
void unary_rule(Backward& b) {
  b.give(0, Formula(b.operand(0).widened(), b.result().widened(), b.seed().widened()));
}

// These select rather than multiply, so that what is masked may be infinite or NaN.
inline Term only_where(const Term& condition, const Term& g) {
  return select(condition, g, g.filled(0));
}
inline Term except_where(const Term& condition, const Term& g) {
  return select(condition, g.filled(0), g);
}

// Whether x is the maximum or minimum `extreme` of elements among which it is. NaNs tie.
inline Term attains(const Term& x, const Term& extreme) {
  return apply(SW_OP_OR, compare(x, SW_COMPARE_EQ, extreme), compare(x, SW_COMPARE_NE, x));
}

}  // namespace samewise::core
