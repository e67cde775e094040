// Activations that a model has as separate nodes, as one kernel with the same roundings.
#include <bit>

#include "lower/chain.hpp"

namespace samewise::onednn {
namespace {

// Finds the operands of a chain's f32 terms. -1 means no match, and is passed on.
struct TermMatcher {
  const std::vector<Chain::Source>& sources;

  int operand(int term, sw_op op, size_t which = 0, int64_t mode = 0) const {
    if (term < 0 || sources[term].kernel != vector_kernels().elementwise(op, SW_F32, mode))
      return -1;
    return sources[term].operands[which];
  }

  int operand(int term, FusedOp op, size_t which = 0) const {
    if (term < 0 || sources[term].kernel != vector_kernels().fused(op)) return -1;
    return sources[term].operands[which];
  }

  bool is_literal(int term) const { return term >= 0 && sources[term].bits; }

  // The operand beside that literal, of an op that commutes.
  int beside(int term, sw_op op, float literal) const {
    for (const size_t which : {0, 1}) {
      if (is(operand(term, op, which), literal)) return operand(term, op, 1 - which);
    }
    return -1;
  }

  // The slope in select(x < 0, x * slope, x).
  int slope_of(int below, int leak, int x) const {
    const auto side = [&](size_t i) { return operand(below, SW_OP_COMPARE, i, SW_COMPARE_LT); };
    if (side(0) != x || !is(side(1), 0) || operand(leak, SW_OP_MUL) != x) return -1;
    return operand(leak, SW_OP_MUL, 1);
  }

  bool is(int term, float literal) const {
    return is_literal(term) && sources[term].bits == std::bit_cast<uint32_t>(literal);
  }
};

}  // namespace

std::optional<Term> Chain::fused_gate(Term x, Term gate) {
  const TermMatcher f{sources_};
  const auto fused = [&](FusedOp op, std::initializer_list<int> ids) {
    Terms operands;
    for (const int id : ids) operands.push_back({id, SW_F32});
    return apply(op, SW_F32, operands);
  };
  if (f.operand(gate.id, SW_OP_SIGMOID) == x.id) return fused(FusedOp::sigmoid_gate, {x.id});

  const int argument = f.operand(f.beside(gate.id, SW_OP_ADD, 1), SW_OP_ERF);
  if (f.operand(argument, SW_OP_DIV) == x.id) {
    return fused(FusedOp::erf_gate, {x.id, f.operand(argument, SW_OP_DIV, 1)});
  }
  if (const Source source = sources_[x.id];
      source.kernel == vector_kernels().fused(FusedOp::erf_gate) && f.is(gate.id, 0.5F)) {
    return fused(FusedOp::halved_erf_gate, {source.operands[0], source.operands[1]});
  }

  const int line = f.beside(f.beside(gate.id, SW_OP_MINIMUM, 1), SW_OP_MAXIMUM, 0);
  const int slope = f.operand(line, FusedOp::mul_add, 1);
  const int offset = f.operand(line, FusedOp::mul_add, 2);
  if (f.operand(line, FusedOp::mul_add) == x.id && f.is_literal(slope) && f.is_literal(offset)) {
    return fused(FusedOp::hard_gate, {x.id, slope, offset});
  }
  return std::nullopt;
}

std::optional<Term> Chain::fused_form(sw_op op, const Terms& operands) {
  if (op == SW_OP_MUL) {
    const std::optional<Term> term = fused_gate(operands[0], operands[1]);
    return term ? term : fused_gate(operands[1], operands[0]);
  }
  const TermMatcher f{sources_};
  if (op == SW_OP_SELECT) {
    const int slope = f.slope_of(operands[0].id, operands[1].id, operands[2].id);
    if (slope >= 0) return apply(FusedOp::leaky_relu, SW_F32, {operands[2], {slope, SW_F32}});
  }
  const auto operand_of = [&](auto maker, size_t which) {
    return Term{f.operand(operands[0].id, maker, which), SW_F32};
  };
  if (op == SW_OP_ADD && operand_of(sw_op{SW_OP_MUL}, 0).id >= 0) {
    return apply(FusedOp::mul_add, SW_F32,
                 {operand_of(sw_op{SW_OP_MUL}, 0), operand_of(sw_op{SW_OP_MUL}, 1), operands[1]});
  }
  if (constexpr FusedOp line = FusedOp::mul_add; op == SW_OP_RELU && operand_of(line, 0).id >= 0) {
    return apply(FusedOp::mul_add_relu, SW_F32,
                 {operand_of(line, 0), operand_of(line, 1), operand_of(line, 2)});
  }
  if (op != SW_OP_POW) return std::nullopt;
  if (f.is(operands[1].id, 0.75F)) return apply(FusedOp::power_3_4, SW_F32, {operands[0]});
  // Two roundings are well within the bound of pow.
  const bool cubes = f.is(operands[1].id, 3);
  if (!cubes && !f.is(operands[1].id, 2)) return std::nullopt;
  const Kernel multiply = vector_kernels().elementwise(SW_OP_MUL, SW_F32, 0);
  const Term square = call(multiply, SW_F32, {operands[0], operands[0]});
  return cubes ? call(multiply, SW_F32, {square, operands[0]}) : square;
}

}  // namespace samewise::onednn
