// What the ops use to add to a plan.
#pragma once

#include <deque>
#include <unordered_map>

#include "plan/chain.hpp"

namespace samewise::cuda {

class Builder;

// relu(sum + bias + addend), where the bias varies by channel alone. One of the two may be null.
struct Epilogue {
  Term* bias;
  Term* addend;
  bool relu;

  // An addend that had to be written out first would gain nothing.
  bool has_cheap_addend() const {
    return addend == nullptr ||
           (!addend->is_literal() && (!addend->view || addend->view->is_dense()));
  }
};

// A result that is not computed until it is read, so that its reader can fuse with it. Mostly it is
// a convolution or matmul, whose library can also apply an epilogue.
class Deferred {
 public:
  virtual ~Deferred() = default;
  virtual View compute(Builder& builder) = 0;

  // Along which a bias may vary.
  virtual int64_t channel_axis() const { return 0; }
  // Nothing, with no step added, if it cannot.
  virtual std::optional<View> compute_with(Builder&, const Epilogue&) { return std::nullopt; }
  // The same result in another shape, or null.
  virtual std::shared_ptr<Deferred> reshaped(const Ints&) const { return nullptr; }
  // If the result is only a copy, the same elements in the same order, in whatever shape.
  virtual std::optional<View> original() const { return std::nullopt; }
};

class Builder {
 public:
  Builder(const sw_subgraph& subgraph, const Target& target);
  // Computes the value now if it is an output, so that its operands can be freed.
  void write_if_output(const sw_value& value);
  Plan finish() &&;

  sw_allow allow() const { return subgraph_.allow; }
  const Target& target() const { return target_; }
  const sdk::Dataflow& flow() const { return flow_; }

  Term& operator[](const sw_value& value);
  void define(const sw_value& value, Term& term);
  void define(const sw_value& value, const View& view) { define(value, load(view)); }
  void define(const sw_value& value, std::shared_ptr<Deferred> result);

  // These make terms, and as a rule no step.
  Term& add(Term term);
  Term& load(const View& view) { return add(term_in(view)); }
  Term& literal(sw_dtype dtype, const Ints& shape, Word bits);
  Term& apply(sw_op op, std::vector<Term*> operands);
  Term& cast(Term& x, sw_dtype to);

  // The term in memory, however it lies there.
  View view(Term& term);
  // Without gaps, in that order, and aligned for the libraries.
  View packed(Term& term, const Ints& order);
  View dense(Term& term) { return packed(term, row_major(std::ssize(term.shape))); }
  // As `packed`, but what follows from constants alone is made once, and kept.
  View prepared(Term& term, const Ints& order);
  // Of a term that varies along that axis alone, the elements along it.
  View per_channel(Term& term, int64_t axis);
  View reshaped(const View& view, const Ints& shape);

  View allocate(sw_dtype dtype, const Ints& shape, const Ints& order) {
    return add_buffer(plan_.buffers, dtype, shape, order);
  }
  View allocate(sw_dtype dtype, const Ints& shape) {
    return allocate(dtype, shape, row_major(std::ssize(shape)));
  }
  void write(Term& term, const View& target);
  // Writes the parts of one new buffer in turn: once, if they all follow from constants.
  struct Part {
    Term* term;
    View place;
  };
  void assemble(const std::vector<Part>& parts);
  bool is_constant(Term& term) const;

  void emit(Step step) { plan_.steps.push_back(std::move(step)); }
  // For a step that reads each element of `sources` only to write the same one of `result`.
  void emit_elementwise(Step step, const Views& sources, const View& result);
  template <class Arguments>
  void launch(const Arguments& arguments, int64_t items, std::vector<BufferRef> operands,
              int variant = 0) {
    if (items > 0) emit(kernel_step(arguments, items, std::move(operands), variant));
  }
  // The last step is a kernel that wrote all of `result`, a new buffer. If an earlier one did the
  // same, as for the mask or the angles of each layer, this drops the step and gives that result.
  View unless_repeated(View result);

 private:
  Term& constant(const sw_value& value);
  void run_library(Term& term);
  std::optional<View> fuse(Term& term);
  std::vector<Term*> resolved_terms(Term& term);
  bool is_weight(const Term& term) const;

  const sw_subgraph& subgraph_;
  const Target& target_;
  sdk::Dataflow flow_;
  Plan plan_;
  std::deque<Term> terms_;
  std::unordered_map<std::string, int> results_;  // Buffers, by the steps that made them.
  std::vector<Term*> values_;
  std::vector<int64_t> output_indices_;  // By value, or -1.
};

}  // namespace samewise::cuda
