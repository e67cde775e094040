#include "plan/chain.hpp"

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

bool takes_an_operand(const Term* term) {
  return term->is_loaded() || term->instr.op == SW_OP_IOTA;
}

View operand_of(const Term& term) {
  if (term.is_loaded()) return *term.view;
  View counter{View::no_buffer, SW_I64, term.shape, Ints(term.shape.size())};
  counter.strides[term.axis] = 1;
  return counter;
}

}  // namespace

Term term_in(const View& view) {
  return {.instr = {.type = static_cast<uint16_t>(view.dtype)}, .shape = view.shape, .view = view};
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
  const Ints order = target.order();
  Views views = {target.permuted(order)};
  for (const Term* term : terms) {
    Instruction& instr = chain.instructions[chain.length++];
    instr = term->is_loaded() ? Instruction{.op = op_load, .type = term->instr.type} : term->instr;
    if (takes_an_operand(term)) {
      instr.a = views.size();
      views.push_back(operand_of(*term).permuted(order));
    } else if (!term->is_literal()) {
      // A missing operand repeats the last, so that no register is read before it is written.
      const auto register_of = [&](size_t i) {
        const Term* operand = term->operands[std::min(i, term->operands.size() - 1)];
        return std::ranges::find(terms, operand) - terms.begin();
      };
      instr.a = register_of(0);
      instr.b = register_of(1);
      instr.c = register_of(2);
      instr.from = term->operands[0]->dtype();
    }
  }
  sdk::merge_axes(views);
  chain.rank = views[0].rank();
  std::ranges::copy(views[0].shape, chain.sizes);
  for (size_t i = 0; i < views.size(); ++i) std::ranges::copy(views[i].strides, chain.strides[i]);
  return kernel_step(chain, target.count(), {views.begin(), views.end()});
}

}  // namespace samewise::cuda
