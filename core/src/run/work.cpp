#include "run/work.hpp"

#include <algorithm>

namespace samewise::core {
namespace {

double count_of(const Value* value) { return static_cast<double>(value->type.count()); }

// Each element of the forward result y takes one multiply-add for each weight of its channel.
double convolution_products(const Node& node, const Value* y, const Value* w) {
  const int64_t channels = w->type.shape[node.settings.text("kernel_layout").find('O')];
  return channels == 0 ? 0 : count_of(y) * count_of(w) / static_cast<double>(channels);
}

double products_of(const Node& node) {
  const Values& in = node.operands;
  const auto size = [&](size_t operand, int64_t from_end) {
    return static_cast<double>(in[operand]->type.shape.end()[-from_end]);
  };
  switch (node.op) {
    case SW_OP_MATMUL: return count_of(node.results[0]) * size(0, 1);
    case SW_OP_CONV: return convolution_products(node, node.results[0], in[1]);
    case SW_OP_CONV_TRANSPOSE: return convolution_products(node, in[0], in[1]);
    case SW_OP_CONV_WEIGHT_GRAD: return convolution_products(node, in[1], node.results[0]);
    case SW_OP_ATTENTION: return (count_of(in[0]) + count_of(node.results[0])) * size(1, 2);
    case SW_OP_LSTM: return size(0, 3) * size(0, 2) * (count_of(in[3]) + count_of(in[4]));
    case SW_OP_GRU: return size(0, 3) * size(0, 2) * (count_of(in[2]) + count_of(in[3]));
    default: return 0;
  }
}

}  // namespace

double flops_of(const Node& node) { return 2 * products_of(node); }

double bytes_of(std::span<const sw_node* const> nodes, std::vector<uint8_t>& marks) {
  enum : uint8_t { made = 1, read = 2 };
  const auto whole = [](const sw_node* node) -> const Node& {
    return static_cast<const Node&>(*node);
  };
  // A view is no traffic of its own, whichever kernel it is listed with.
  const auto behind_views = [](const Value* value, int64_t& bytes) {
    for (; value->producer != nullptr && value->producer->is_view();
         value = value->producer->operands[0]) {
      bytes = std::min(bytes, value->producer->operands[0]->type.bytes());
    }
    return value;
  };
  const bool only_views = std::ranges::all_of(nodes, &Node::is_view, whole);
  for (const sw_node* node : nodes) {
    if (whole(node).is_view()) continue;
    for (const Value* result : whole(node).results) marks[result->id] = made;
  }
  double total = 0;
  for (const sw_node* listed : nodes) {
    const Node& node = whole(listed);
    if (node.is_view() && !only_views) continue;
    for (const Value* operand : node.operands) {
      int64_t bytes = operand->type.bytes();
      if (node.op == SW_OP_GATHER || node.op == SW_OP_SLICE)
        bytes = std::min(bytes, node.results[0]->type.bytes());
      const Value* source = behind_views(operand, bytes);
      if ((marks[source->id] & made) == 0 && (marks[operand->id] & read) == 0)
        total += static_cast<double>(bytes);
      marks[operand->id] |= read;
      marks[source->id] |= read;
    }
  }
  for (const sw_node* node : nodes) {
    if (whole(node).is_view() && !only_views) continue;
    for (const Value* result : whole(node).results) {
      if ((marks[result->id] & read) == 0) total += static_cast<double>(result->type.bytes());
    }
  }
  for (const sw_node* node : nodes) {
    int64_t unused = 0;
    for (const Value* operand : whole(node).operands)
      marks[operand->id] = marks[behind_views(operand, unused)->id] = 0;
    for (const Value* result : whole(node).results) marks[result->id] = 0;
  }
  return total;
}

}  // namespace samewise::core
