// Shape arithmetic on the lengths. Once an op is known to be affine over their range, the usual
// shape arithmetic is done at both ends of each term's range, and gives the line through the two.
#include "pad/padded_tracer.hpp"

namespace samewise::onnx {
namespace {

struct LengthOperand {
  sw_dtype dtype = 0;  // 0 if it is left out.
  Affines lengths = {};
  Affines numbers = {};
};

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

// Narrows the range until each a >= b has one answer. Only a single number broadcasts.
bool settle_order(LengthRange& range, const Affines& a, const Affines& b) {
  if (a.empty() || b.empty()) return false;
  for (size_t i = 0; i < std::max(a.size(), b.size()); ++i) {
    if (!a[i % a.size()].combines_with(b[i % b.size()])) return false;
    range.at_least(a[i % a.size()], b[i % b.size()]);
  }
  return true;
}

bool divides_slopes(const Affines& dividends, const Affines& divisors) {
  return std::ranges::all_of(divisors, [&](const Affine& divisor) {
    return !divisor.varies() && divisor.offset > 0 &&
           std::ranges::all_of(dividends,
                               [&](const Affine& x) { return x.slope % divisor.offset == 0; });
  });
}

bool make_affine(LengthRange& range, std::string_view op, const std::vector<LengthOperand>& x) {
  const auto varies = [](const LengthOperand& operand) { return any_varies(operand.numbers); };
  const Affines zero = {{0}};
  if (is_one_of(op, {"Shape", "Concat", "Add", "Sub", "Neg", "Where"})) return true;
  if (is_one_of(op, {"Gather", "Unsqueeze", "Squeeze", "Reshape", "Slice"})) {
    return std::none_of(x.begin() + 1, x.end(), varies);
  }
  if (op == "Size") return std::ranges::count_if(x[0].lengths, &Affine::varies) <= 1;
  if (op == "Mul") return std::ranges::count_if(x, varies) <= 1;
  const Affines& a = x[0].numbers;
  if (op == "Abs") return settle_order(range, a, zero);
  if (op == "Cast" || op == "CastLike") {
    return settle_order(range, a, zero) && settle_order(range, zero, a);
  }
  if (x.size() != 2) return false;
  const Affines& b = x[1].numbers;
  if (op == "Div" || op == "Mod") return divides_slopes(a, b) && settle_order(range, a, zero);
  if (is_one_of(op, {"Less", "GreaterOrEqual", "Min", "Max"})) return settle_order(range, a, b);
  if (is_one_of(op, {"Greater", "LessOrEqual"})) return settle_order(range, b, a);
  return op == "Equal" && settle_order(range, a, b) && settle_order(range, b, a);
}

using TermValues = std::map<Quotient, int64_t>;

TermValues least_terms(const LengthRange& range, const std::vector<LengthOperand>& operands) {
  TermValues terms;
  for (const LengthOperand& operand : operands) {
    for (const Affines* list : {&operand.lengths, &operand.numbers}) {
      for (const Affine& x : *list) {
        if (x.varies()) terms[x.term] = x.term.at(range.least());
      }
    }
  }
  return terms;
}

std::optional<Literal> fold_at(const Instruction& instruction,
                               const std::vector<LengthOperand>& operands,
                               const TermValues& terms) {
  const auto at = [&](const Affine& x) {
    return x.where_term_is(x.varies() ? terms.at(x.term) : 0);
  };
  std::vector<Literal> literals(operands.size());
  std::vector<const Literal*> given;
  for (size_t i = 0; i < operands.size(); ++i) {
    literals[i].dtype = operands[i].dtype;
    for (const Affine& size : operands[i].lengths) literals[i].shape.push_back(at(size));
    for (const Affine& x : operands[i].numbers) literals[i].numbers.push_back(at(x));
    given.push_back(operands[i].dtype != 0 ? &literals[i] : nullptr);
  }
  NodeReader reader(*instruction.node, *instruction.schema);
  return instruction.shape_op(reader, given);
}

// Nothing if a number follows two terms.
std::optional<OnnxValue> fit_lines(const LengthRange& range, const Instruction& instruction,
                                   const std::vector<LengthOperand>& operands) {
  const TermValues least = least_terms(range, operands);
  const std::optional<Literal> low = fold_at(instruction, operands, least);
  if (!low || std::ssize(low->numbers) > Literal::most_elements) return {};
  Affines numbers;
  for (const int64_t number : low->numbers) numbers.push_back({number});
  for (const auto& [term, first] : least) {
    TermValues moved = least;
    const int64_t last = moved[term] = term.at(range.most());
    assume(first < last);
    const std::optional<Literal> high = fold_at(instruction, operands, moved);
    if (!high) return {};
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (high->numbers[i] == low->numbers[i]) continue;
      if (numbers[i].varies()) return {};
      const int64_t slope = (Affine{high->numbers[i]} - numbers[i]).offset / (last - first);
      numbers[i] = numbers[i] + Affine{-first, 1, term} * slope;
    }
  }
  return literal_of(*low, std::move(numbers));
}

// A Div that rounds, as exporters write for the length after a stride.
std::optional<OnnxValue> fold_quotients(LengthRange& range, const Instruction& instruction,
                                        const std::vector<LengthOperand>& x) {
  if (instruction.node->op_type != "Div" || x[1].numbers.size() != 1) return {};
  const Affine& divisor = x[1].numbers[0];
  if (divisor.varies() || divisor.offset < 1) return {};
  Affines numbers;
  for (const Affine& dividend : x[0].numbers) {
    const std::optional<Affine> quotient = dividend.divided_by(divisor.offset);
    if (!quotient || !range.at_least(dividend, {0})) return {};
    numbers.push_back(*quotient);
  }
  const std::optional<Literal> type = fold_at(instruction, x, least_terms(range, x));
  return type ? std::optional(literal_of(*type, std::move(numbers))) : std::nullopt;
}

}  // namespace

std::optional<OnnxValue> fold_lengths(PaddedTracer& pad, const Instruction& instruction,
                                      Frame& frame) {
  if (instruction.shape_op == nullptr) return {};
  std::vector<LengthOperand> operands(instruction.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (instruction.operands[i] == no_index) continue;
    OnnxValue& item = frame[instruction.operands[i]];
    if (item.packed != nullptr) return {};
    operands[i] = {item.dtype(), lengths_of(axes_of(item))};
    if (i >= instruction.lowering->first_unread) continue;
    if (!item.dependence) pad.tracer().make_literal(instruction, item);
    if (!item.dependence && !item.literal && Literal::can_hold(item.dtype(), item.shape()) &&
        pad.tracer().is_known(item)) {
      item.literal = Literal::of(pad.tracer().elements_of(item));
    }
    if (!item.literal) return {};
    operands[i].numbers = numbers_of(item);
  }
  LengthRange& range = pad.range();
  return make_affine(range, instruction.node->op_type, operands)
             ? fit_lines(range, instruction, operands)
             : fold_quotients(range, instruction, operands);
}

}  // namespace samewise::onnx
