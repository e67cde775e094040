#include "plan/chain.hpp"

#include <algorithm>

namespace samewise::cuda {
namespace {

// A weight's key holds these bytes.
static_assert(std::has_unique_object_representations_v<ChainArguments>);

void collect(Term& term, std::vector<Term*>& terms) {
  if (std::ranges::find(terms, &term) != terms.end()) return;
  if (!term.is_loaded()) {
    for (Term* operand : term.operands) collect(*operand, terms);
  }
  terms.push_back(&term);
}

bool takes_an_operand(const Term* term) { return term->is_loaded() || term->how.op == SW_OP_IOTA; }

View operand_of(const Term& term) {
  if (term.is_loaded()) return *term.view;
  View counter{View::no_buffer, SW_I64, term.shape, Ints(term.shape.size())};
  counter.strides[term.axis] = 1;
  return counter;
}

}  // namespace

Term term_in(const View& view) {
  return {.how = {.type = static_cast<uint16_t>(view.dtype)}, .shape = view.shape, .view = view};
}

Term cast_term(Term& x, sw_dtype to) {
  const uint16_t overflow = is_float(to) ? SW_OVERFLOW_INFINITY : SW_OVERFLOW_WRAP;
  return {{.op = SW_OP_CAST,
           .type = static_cast<uint16_t>(to),
           .mode = SW_ROUND_HALF_TO_EVEN,
           .overflow = overflow},
          x.shape,
          {&x}};
}

std::vector<Term*> terms_of(Term& root) {
  std::vector<Term*> terms;
  collect(root, terms);
  return terms;
}

bool fits_one_launch(const std::vector<Term*>& terms) {
  return terms.size() <= max_instructions &&
         std::ranges::count_if(terms, takes_an_operand) < max_operands;
}

Step chain_step(const std::vector<Term*>& terms, const View& target) {
  if (std::optional<Step> fast = vector_chain_step(terms, target)) return *std::move(fast);
  ChainArguments chain{};
  // Neighbouring threads write neighbouring elements.
  const Order order = target.order();
  std::vector<Place> places = {target};
  std::vector<Ints> strides = {picked(target.strides, order)};
  for (const Term* term : terms) {
    Instruction& step = chain.instructions[chain.length++];
    step = term->is_loaded() ? Instruction{.op = op_load, .type = term->how.type} : term->how;
    if (takes_an_operand(term)) {
      const View view = operand_of(*term);
      step.a = places.size();
      places.emplace_back(view);
      strides.push_back(picked(view.strides, order));
    } else if (!term->is_literal()) {
      // A missing operand repeats the last, so that no register is read before it is written.
      const auto register_of = [&](size_t i) {
        const Term* operand = term->operands[std::min(i, term->operands.size() - 1)];
        return std::ranges::find(terms, operand) - terms.begin();
      };
      step.a = register_of(0);
      step.b = register_of(1);
      step.c = register_of(2);
      step.from = term->operands[0]->dtype();
    }
  }
  Ints shape = picked(target.shape, order);
  merge_axes(shape, strides);
  chain.rank = std::ssize(shape);
  std::ranges::copy(shape, chain.sizes);
  for (size_t i = 0; i < strides.size(); ++i) std::ranges::copy(strides[i], chain.strides[i]);
  return kernel_step(chain, target.count(), std::move(places));
}

}  // namespace samewise::cuda
