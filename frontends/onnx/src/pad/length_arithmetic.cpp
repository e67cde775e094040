// Shape arithmetic on T. Once an op is known to be affine over the range of T, the usual shape
// arithmetic is done at both ends of the range, and the result is the line through the two.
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

std::optional<Literal> fold_at(const Instruction& instruction,
                               const std::vector<LengthOperand>& operands, int64_t length) {
  std::vector<Literal> literals(operands.size());
  std::vector<const Literal*> given;
  for (size_t i = 0; i < operands.size(); ++i) {
    literals[i].dtype = operands[i].dtype;
    for (const Affine& size : operands[i].lengths) literals[i].shape.push_back(size.at(length));
    for (const Affine& x : operands[i].numbers) literals[i].numbers.push_back(x.at(length));
    given.push_back(operands[i].dtype != 0 ? &literals[i] : nullptr);
  }
  NodeReader reader(*instruction.node, *instruction.schema);
  return instruction.shape_op(reader, given);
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
  if (!make_affine(range, instruction.node->op_type, operands)) return {};
  assume(range.least() < range.most());
  const std::optional<Literal> low = fold_at(instruction, operands, range.least());
  const std::optional<Literal> high = fold_at(instruction, operands, range.most());
  if (!low || !high || std::ssize(low->numbers) > Literal::most_elements) return {};
  Affines numbers;
  for (size_t i = 0; i < low->numbers.size(); ++i) {
    const Affine first{low->numbers[i]};
    const Affine last{high->numbers[i]};
    const int64_t slope =
        first == last ? 0 : (last - first).offset / (range.most() - range.least());
    numbers.push_back(first + Affine{-range.least(), 1} * slope);
  }
  return literal_of(*low, std::move(numbers));
}

}  // namespace samewise::onnx
