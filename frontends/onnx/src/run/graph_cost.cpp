#include "run/graph_cost.hpp"

namespace samewise::onnx {
namespace {

// About 4 microseconds, to trace and compile it.
constexpr double cost_of_a_node = 1 << 18;
constexpr double cost_of_an_element = 8;
constexpr double cost_of_an_integer_product = 0.25;

double multiply_adds(const sw_node& node) {
  const auto count = [](const sw_value* x) {
    return static_cast<double>(sw_element_count(x->shape, x->rank));
  };
  const auto size = [](const sw_value* x, int64_t axis) {
    return static_cast<double>(std::max<int64_t>(x->shape[axis < 0 ? x->rank + axis : axis], 1));
  };
  const auto* in = node.inputs;
  const double results = count(node.outputs[0]);
  switch (node.op) {
    case SW_OP_MATMUL:
    case SW_OP_PACKED_MATMUL: return results * size(in[0], -1);
    case SW_OP_CONV: return results * count(in[1]) / size(in[1], 0);
    case SW_OP_CONV_TRANSPOSE: return count(in[0]) * count(in[1]) / size(in[1], 0);
    case SW_OP_ATTENTION:
    case SW_OP_CACHE_ATTENTION: return (count(in[0]) + results) * size(in[1], -2);
    case SW_OP_LSTM: return 4 * results * (size(in[0], -1) + size(in[1], -1));
    case SW_OP_GRU: return 3 * results * (size(in[0], -1) + size(in[1], -1));
    default: return 0;
  }
}

}  // namespace

GraphCost GraphCost::of(Tracer& tracer) {
  GraphCost cost;
  for (const sw_node* node : tracer.graph().nodes()) {
    cost.compile += cost_of_a_node;
    const sw_op_info* op = sw_op_by_id(node->op);
    if (op == nullptr || (op->traits & SW_TRAIT_VIEW) != 0 || node->input_count == 0 ||
        node->output_count == 0 || tracer.folder().is_known({tracer.graph(), node->outputs[0]})) {
      continue;
    }
    const sw_value& y = *node->outputs[0];
    cost.run += multiply_adds(*node) * (is_float(y.dtype) ? 1 : cost_of_an_integer_product) +
                cost_of_an_element * static_cast<double>(sw_element_count(y.shape, y.rank));
  }
  return cost;
}

}  // namespace samewise::onnx
