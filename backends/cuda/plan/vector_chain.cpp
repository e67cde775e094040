// Compiles an expression for the accumulator machine of kernels/vector_chain.hpp.
#include <algorithm>
#include <bit>
#include <map>

#include "kernels/numbers.hpp"
#include "plan/chain.hpp"

namespace samewise::cuda {
namespace {

// A weight's key holds these bytes.
static_assert(std::has_unique_object_representations_v<VectorChainArguments>);

struct Translation {
  VectorInstr::Op op;
  VectorInstr::Op swapped;  // With the second operand in the accumulator.
  bool rounds;
};

// Registers hold these as i32.
bool is_short_integer(sw_dtype type) {
  return type == SW_I8 || type == SW_U8 || type == SW_I16 || type == SW_I32;
}

std::optional<VectorInstr::Op> integer_cast(const Instruction& cast, sw_dtype from) {
  const sw_dtype to = cast.type;
  if (to == SW_BOOL) return std::nullopt;
  if (is_float(to)) {
    // An i32 would be rounded twice on its way to 16 bits.
    const bool fits = cast.overflow == SW_OVERFLOW_INFINITY && (from != SW_I32 || to == SW_F32);
    return fits ? std::optional(VectorInstr::integer_to_float) : std::nullopt;
  }
  if (!is_short_integer(from)) {
    const bool fits = to != SW_I32 && cast.mode == SW_ROUND_HALF_TO_EVEN;
    return fits ? std::optional(VectorInstr::float_to_integer) : std::nullopt;
  }
  if (bits_of(to) > bits_of(from) || to == from) return VectorInstr::none;
  return cast.overflow == SW_OVERFLOW_SATURATE ? std::optional(VectorInstr::saturate)
                                               : std::nullopt;
}

std::optional<Translation> translate_for_integers(const Instruction& instr, sw_dtype from) {
  using S = VectorInstr;
  if (instr.op == SW_OP_CAST) {
    const std::optional<S::Op> op = integer_cast(instr, from);
    return op ? std::optional(Translation{*op, *op, is_float(instr.type)}) : std::nullopt;
  }
  if (from != SW_I32) return std::nullopt;
  switch (instr.op) {
    case SW_OP_ADD: return {{S::add_integers, S::add_integers, false}};
    case SW_OP_SUB: return {{S::sub_integers, S::sub_from_integer, false}};
    case SW_OP_MUL: return {{S::mul_integers, S::mul_integers, false}};
    default: return std::nullopt;
  }
}

std::optional<Translation> translate(const Term& term) {
  using S = VectorInstr;
  const Instruction& instr = term.instr;
  if (term.operands.empty()) return std::nullopt;
  const sw_dtype from = term.operands[0]->dtype();
  if (instr.op != SW_OP_SELECT && (is_short_integer(from) || is_short_integer(instr.type)))
    return translate_for_integers(instr, from);
  const auto unary = [](S::Op op) { return Translation{op, op, true}; };
  switch (instr.op) {
    case SW_OP_ADD: return {{S::add, S::add, true}};
    case SW_OP_SUB: return {{S::sub, S::sub_from, true}};
    case SW_OP_MUL: return {{S::mul, S::mul, true}};
    case SW_OP_DIV: return {{S::div, S::div_into, true}};
    case SW_OP_MINIMUM: return {{S::minimum, S::minimum, false}};
    case SW_OP_MAXIMUM: return {{S::maximum, S::maximum, false}};
    case SW_OP_COMPARE: return {{S::compare, S::compare, false}};
    case SW_OP_SELECT: return {{S::move_unless, S::move_if, false}};
    case SW_OP_NEG: return {{S::neg, S::neg, false}};
    case SW_OP_ABS: return {{S::abs, S::abs, false}};
    case SW_OP_RELU: return {{S::relu, S::relu, false}};
    case SW_OP_SQRT: return unary(S::sqrt);
    case SW_OP_EXP: return unary(S::exp);
    case SW_OP_LOG: return unary(S::log);
    case SW_OP_ERF: return unary(S::erf);
    case SW_OP_TANH: return unary(S::tanh);
    case SW_OP_SIGMOID: return unary(S::sigmoid);
    case SW_OP_SILU: return unary(S::silu);
    case SW_OP_GELU: return unary(instr.mode == SW_GELU_ERF ? S::gelu_erf : S::gelu_tanh);
    case SW_OP_CAST:
      if (instr.type != SW_BOOL && instr.overflow == SW_OVERFLOW_INFINITY) return unary(S::none);
      return std::nullopt;
    default: return std::nullopt;
  }
}

int32_t outcomes_of(int comparison, bool is_swapped) {
  const int32_t less = is_swapped ? VectorInstr::greater : VectorInstr::less;
  const int32_t greater = is_swapped ? VectorInstr::less : VectorInstr::greater;
  switch (comparison) {
    case SW_COMPARE_EQ: return VectorInstr::equal;
    case SW_COMPARE_NE: return less | greater | VectorInstr::unordered;
    case SW_COMPARE_LT: return less;
    case SW_COMPARE_LE: return less | VectorInstr::equal;
    case SW_COMPARE_GT: return greater;
    default: return greater | VectorInstr::equal;
  }
}

uint32_t held_bits(sw_dtype type, Word bits) {
  if (is_short_integer(type)) return extended(type, bits);
  return std::bit_cast<uint32_t>(type == SW_BOOL ? static_cast<float>(bits != 0)
                                                 : to_float(type, bits));
}

bool is_leaf(const Term* term) { return term->is_loaded() || term->is_literal(); }

// Registers hold f32 anyway, so a cast to f32 needs no instruction.
const Term* unwidened(const Term* term) {
  const bool widens = !is_leaf(term) && term->instr.op == SW_OP_CAST && term->dtype() == SW_F32 &&
                      !is_short_integer(term->operands[0]->dtype());
  return widens ? unwidened(term->operands[0]) : term;
}

Access access_of(const View& view) {
  View axes = merged(view);
  if (axes.dtype == SW_BOOL) return Access::scattered;
  // The kernel takes the last elements one by one, if they are not a whole vector.
  if (axes.rank() == 1) axes.shape[0] = vector_width;
  if (axes.strides.back() == 0 && axes.shape.back() % vector_width == 0) return Access::repeated;
  return has_vectors_along(axes, axes.rank() - 1) ? Access::packed : Access::scattered;
}

class VectorCompiler {
 public:
  explicit VectorCompiler(const View& target) : target_(target), order_(target.order()) {}

  std::optional<Step> compile(const std::vector<Term*>& terms) {
    // Where elements are only moved, any type may pass for one whose bits the kernel keeps.
    only_moves_ = std::ranges::all_of(
        terms, [](const Term* term) { return is_leaf(term) || term->instr.op == SW_OP_SELECT; });
    if (!add_operand(target_)) return std::nullopt;
    for (const Term* term : terms) {
      const sw_dtype type = type_for(term->dtype());
      if (!widens_to_f32(type) && !is_short_integer(type) && type != SW_BOOL) return std::nullopt;
      if (term->is_loaded()) {
        sources_[term] = operands_.size();
        if (!add_operand(*term->view)) return std::nullopt;
      } else if (!term->is_literal()) {
        const std::optional<Translation> translation = translate(*term);
        if (!translation) return std::nullopt;
        if (unwidened(term) == term) compute(*term, *translation);
      }
    }
    accumulate(unwidened(terms.back()));
    // The store does the rounding.
    if (lines_.back().result == terms.back()) lines_.back().instr.rounding = VectorInstr::to_f32;
    if (lines_.size() > max_instructions || !assign_sources()) return std::nullopt;
    for (const Line& line : lines_) chain_.instrs[chain_.length++] = line.instr;
    chain_.count = target_.count();
    const int64_t items = (target_.count() - 1) / vector_width + 1;
    if (const std::optional<int> variant = fixed_variant(terms)) {
      return kernel_step(FixedChainArguments{chain_}, items, std::move(operands_), *variant);
    }
    return kernel_step(chain_, items, std::move(operands_));
  }

 private:
  struct Line {
    VectorInstr instr;
    const Term* fetched;  // Null if it takes the accumulator alone.
    const Term* result = nullptr;
  };

  sw_dtype type_for(sw_dtype type) const {
    if (!only_moves_ || type == SW_BOOL) return type;
    if (bits_of(type) == 8) return SW_U8;
    if (bits_of(type) == 16) return SW_BF16;
    return bits_of(type) == 32 ? sw_dtype{SW_F32} : type;
  }

  bool add_operand(const View& view) {
    const View in_order = view.permuted(order_);
    const sw_dtype type = view.dtype == SW_I32 ? sw_dtype{SW_F32} : type_for(view.dtype);
    if (!fits_32_bits(view) || type == SW_I16) return false;
    chain_.operands[operands_.size()] = {type, access_of(in_order), walk32_of(in_order)};
    operands_.emplace_back(view);
    return true;
  }

  void emit(VectorInstr::Op op, const Term* other) {
    lines_.push_back(
        {{.op = op, .source = VectorInstr::nowhere}, other != held_ ? other : nullptr});
  }

  void accumulate(const Term* term) {
    if (held_ != term) emit(VectorInstr::move, term);
    held_ = term;
  }

  void compute(const Term& term, const Translation& translation) {
    std::span operands = term.operands;
    if (term.instr.op == SW_OP_SELECT) {
      emit(VectorInstr::set_mask, operands[0]);
      operands = operands.subspan(1);
    }
    const Term* first = unwidened(operands.front());
    const Term* second = unwidened(operands.back());
    const bool swaps = held_ == second;
    accumulate(swaps ? second : first);
    emit(swaps ? translation.swapped : translation.op, swaps ? first : second);
    Line& line = lines_.back();
    if (term.instr.op == SW_OP_COMPARE) line.instr.mode = outcomes_of(term.instr.mode, swaps);
    if (term.instr.op == SW_OP_CAST) line.instr.mode = static_cast<int32_t>(term.dtype());
    if (translation.rounds && term.dtype() != SW_F32) {
      line.instr.rounding = term.dtype() == SW_F16 ? VectorInstr::to_f16 : VectorInstr::to_bf16;
    }
    line.result = held_ = &term;
  }

  std::optional<int> fixed_variant(const std::vector<Term*>& terms) const {
    const auto has_one_type = [&](const Term* term) { return term->dtype() == target_.dtype; };
    const auto is_packed = [](const VectorOperand& x) { return x.access == Access::packed; };
    if (!widens_to_f32(chain_.operands[0].type) || chain_.count % vector_width != 0 ||
        chain_.length > FixedChain::longest || !std::ranges::all_of(terms, has_one_type) ||
        !std::ranges::all_of(std::span(chain_.operands, operands_.size()), is_packed)) {
      return std::nullopt;
    }
    const auto* found = std::ranges::find_if(fixed::chains, [&](const FixedChain& fixed) {
      return std::equal(fixed.instrs, std::end(fixed.instrs), chain_.instrs,
                        [](const VectorInstr& a, const VectorInstr& b) {
                          return a.op == b.op && a.source == b.source && a.keep == b.keep;
                        });
    });
    if (found == std::end(fixed::chains)) return std::nullopt;
    return variant_of(chain_.operands[0].type, static_cast<int>(found - fixed::chains));
  }

  // False if more results must be kept at once than there are temporaries.
  bool assign_sources() {
    const Term* kept[VectorInstr::temporaries] = {};
    for (auto line = lines_.begin(); line != lines_.end(); ++line) {
      const auto is_fetched_later = [&](const Term* term) {
        return term != nullptr &&
               std::ranges::count(line + 1, lines_.end(), term, &Line::fetched) > 0;
      };
      if (const Term* term = line->fetched; term != nullptr && term->is_literal()) {
        line->instr.source = VectorInstr::constant;
        line->instr.bits = held_bits(type_for(term->dtype()), term->instr.bits);
      } else if (term != nullptr) {
        line->instr.source = sources_.at(term);
      }
      if (!is_fetched_later(line->result)) continue;
      const Term** free = std::ranges::find_if_not(kept, is_fetched_later);
      if (free == std::end(kept)) return false;
      *free = line->result;
      line->instr.keep = free - kept + 1;
      sources_[line->result] = VectorInstr::temporary + (free - kept);
    }
    return true;
  }

  const View& target_;
  Ints order_;
  bool only_moves_ = false;
  VectorChainArguments chain_{};
  std::vector<BufferRef> operands_;
  std::vector<Line> lines_;
  std::map<const Term*, uint8_t> sources_;
  const Term* held_ = nullptr;  // What the accumulator has.
};

}  // namespace

std::optional<Step> vector_chain_step(const std::vector<Term*>& terms, const View& target) {
  return VectorCompiler(target).compile(terms);
}

}  // namespace samewise::cuda
