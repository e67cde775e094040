// Elementwise results that are not computed until something needs them in memory. By then a whole
// expression has built up, and it takes one launch.
#pragma once

#include "plan/plan.hpp"

namespace samewise::cuda {

class Deferred;

// All the terms of an expression have one shape.
struct Term {
  Instruction instr;  // Its registers are not set.
  Ints shape;
  std::vector<Term*> operands = {};
  std::optional<View> view = {};  // Where it is, once it has been computed.
  int64_t axis = 0;               // Of SW_OP_IOTA.
  std::shared_ptr<Deferred> deferred = {};
  int readers = 0;  // Nodes and outputs of the graph.

  sw_dtype dtype() const { return instr.type; }
  bool is_literal() const { return instr.op == SW_OP_CONSTANT; }
  bool is_loaded() const { return !is_literal() && (view || deferred); }
};

Term term_in(const View& view);
// It rounds to even, and overflows to infinity or wraps.
Term cast_term(Term& x, sw_dtype to);

// The terms that one launch would compute or load for `root`, each after its operands.
std::vector<Term*> terms_of(Term& root);
bool fits_one_launch(const std::vector<Term*>& terms);

// Each term that is loaded must have its view.
Step chain_step(const std::vector<Term*>& terms, const View& target);
// The fast form of that step. Nothing if the terms do not fit its kernel.
std::optional<Step> vector_chain_step(const std::vector<Term*>& terms, const View& target);

}  // namespace samewise::cuda
