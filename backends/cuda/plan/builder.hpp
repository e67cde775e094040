// What the ops use to add to a plan.
#pragma once

#include <deque>

#include "plan/chain.hpp"

namespace samewise::cuda {

class Builder;

// relu(sum + bias + addend), where the bias varies by channel alone.
struct Epilogue {
  View bias;  // With the sum's shape.
  Term* addend;
  bool relu;
};

// A sum that a library computes, held back in case the library can do what follows it too.
class Deferred {
 public:
  virtual ~Deferred() = default;
  virtual View compute(Builder& builder) = 0;
  // Nothing, with no step added, if it cannot.
  virtual std::optional<View> compute_with(Builder& builder, const Epilogue& epilogue) = 0;
};

class Builder {
 public:
  Builder(const sw_subgraph& subgraph, ConvPlanner& planner);
  Plan finish() &&;

  sw_allow allow() const { return subgraph_.allow; }
  ConvPlanner& planner() const { return planner_; }

  Term& operator[](const sw_value& value);
  void define(const sw_value& value, Term& term);
  void define(const sw_value& value, const View& view) { define(value, load(view)); }

  // These make terms, and as a rule no step.
  Term& add(Term term);
  Term& load(const View& view) { return add(term_in(view)); }
  Term& literal(sw_dtype dtype, const Ints& shape, Word bits);
  Term& apply(sw_op op, std::vector<Term*> operands);
  Term& cast(Term& x, sw_dtype to);

  // The term in memory, however it lies there.
  View view(Term& term);
  // Without gaps, in that order, and aligned for the libraries.
  View packed(Term& term, const Order& order);
  View dense(Term& term) { return packed(term, row_major(term.shape)); }
  // As `packed`, but what follows from constants alone is made once, and kept.
  View prepared(Term& term, const Order& order);
  View reshaped(const View& view, const Ints& shape);

  View allocate(sw_dtype dtype, const Ints& shape, const Order& order);
  View allocate(sw_dtype dtype, const Ints& shape) {
    return allocate(dtype, shape, row_major(shape));
  }
  void write(Term& term, const View& target);

  void emit(Step step) { plan_.steps.push_back(std::move(step)); }
  template <class Arguments>
  void launch(const Arguments& arguments, int64_t items, std::vector<Place> operands) {
    if (items > 0) emit(kernel_step(arguments, items, std::move(operands)));
  }

 private:
  Term& constant(const sw_value& value);
  void run_library(Term& term);
  std::optional<View> fuse(Term& term);
  std::vector<Term*> ready_terms(Term& term);
  bool is_weight(const Term& term) const;

  const sw_subgraph& subgraph_;
  ConvPlanner& planner_;
  Plan plan_;
  std::deque<Term> terms_;
  std::vector<Term*> values_;
  std::vector<int> readers_;
};

}  // namespace samewise::cuda
