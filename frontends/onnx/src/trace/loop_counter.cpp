#include "trace/loop_counter.hpp"

#include "trace/onnx_value.hpp"

namespace samewise::onnx {
namespace {

using Progressions = std::vector<Progression>;

bool is_list_arithmetic(const sw_node& node) {
  constexpr std::array<sw_op, 6> ops = {SW_OP_RESHAPE, SW_OP_BROADCAST, SW_OP_CONCAT,
                                        SW_OP_ADD,     SW_OP_SUB,       SW_OP_MUL};
  if (std::ranges::count(ops, node.op) == 0) return false;
  const sw_value& y = *node.outputs[0];
  return y.dtype == SW_I64 && y.rank <= 1 &&
         sw_element_count(y.shape, y.rank) <= Literal::most_elements;
}

bool overflows(sw_op op, int64_t b, int64_t& a) {
  if (op == SW_OP_ADD) return __builtin_add_overflow(a, b, &a);
  return op == SW_OP_SUB ? __builtin_sub_overflow(a, b, &a) : __builtin_mul_overflow(a, b, &a);
}

// What is linear and overflows at neither end overflows nowhere between them.
std::optional<Progression> result_of(const sw_node& node, const Progressions& operands) {
  Progression y = operands[0];
  if (node.op == SW_OP_BROADCAST && y.first.size() == 1) {
    const auto count = sw_element_count(node.outputs[0]->shape, node.outputs[0]->rank);
    return Progression{Ints(count, y.first[0]), Ints(count, y.last[0])};
  }
  for (const Progression& next : std::span(operands).subspan(1)) {
    if (node.op == SW_OP_CONCAT) {
      y = {joined(y.first, next.first), joined(y.last, next.last)};
      continue;
    }
    for (size_t i = 0; i < y.first.size(); ++i) {
      if ((node.op == SW_OP_MUL && y.moves(i) && next.moves(i)) ||
          overflows(node.op, next.first.at(i), y.first[i]) ||
          overflows(node.op, next.last.at(i), y.last[i])) {
        return std::nullopt;
      }
    }
  }
  return y;
}

}  // namespace

LoopCounter::LoopCounter(Value counter, int64_t trips)
    : counter_(std::move(counter)), trips_(trips), first_node_(counter_.graph().nodes().size()) {}

std::optional<Progression> LoopCounter::progression_of(const Value& value,
                                                       ConstantFolder& folder) const {
  const Graph& graph = counter_.graph();
  std::map<const sw_value*, Progression> found = {{counter_.get(), {{0}, {trips_ - 1}}}};
  const auto is_found = [&](const sw_value* x) { return found.contains(x); };
  const auto is_usable = [&](const sw_value* x) {
    return is_found(x) || folder.is_known({graph, x});
  };
  for (const sw_node* node : graph.nodes().subspan(first_node_)) {
    const std::span inputs(node->inputs, node->input_count);
    if (!is_list_arithmetic(*node) || std::ranges::none_of(inputs, is_found) ||
        !std::ranges::all_of(inputs, is_usable)) {
      continue;
    }
    Progressions operands;
    for (const sw_value* x : inputs) {
      const Ints fixed = is_found(x) ? Ints() : integers_of(folder.evaluate({graph, x}));
      operands.push_back(is_found(x) ? found.at(x) : Progression{fixed, fixed});
    }
    if (auto result = result_of(*node, operands)) found[node->outputs[0]] = std::move(*result);
  }
  return is_found(value.get()) ? std::optional(found.at(value.get())) : std::nullopt;
}

}  // namespace samewise::onnx
