// Which ops the backend takes whole. Core expands the other composites, and their pieces fuse.
#include <algorithm>

#include "ops/ops.hpp"

namespace samewise::cuda {
namespace {

void lower_elementwise(Builder& b, const Node& node) {
  Term term{
      {.op = static_cast<uint16_t>(node.op()), .type = static_cast<uint16_t>(node.output().dtype)},
      shape_of(node.output())};
  for (const char* attribute : {"rounding", "division", "comparison", "form"}) {
    if (node.has(attribute)) term.how.mode = node.integer(attribute);
  }
  if (node.has("overflow")) term.how.overflow = node.integer("overflow");
  for (const sw_value* input : node.inputs()) term.operands.push_back(&b[*input]);
  b.define(node.output(), b.add(std::move(term)));
}

void lower_clip(Builder& b, const Node& node) {
  Term& raised = b.apply(SW_OP_MAXIMUM, {&b[node.input(0)], &b[node.input(1)]});
  b.define(node.output(), b.apply(SW_OP_MINIMUM, {&raised, &b[node.input(2)]}));
}

void lower_empty(Builder& b, const Node& node) {
  for (const sw_value* output : node.outputs()) {
    b.define(*output, b.allocate(output->dtype, shape_of(*output)));
  }
}

using Lowering = void (*)(Builder&, const Node&);

Lowering lowering_of(const Node& node) {
  const auto has_elements = [](const sw_value* value) { return sdk::element_count(*value) > 0; };
  if (std::ranges::none_of(node.outputs(), has_elements)) return lower_empty;
  const sw_op op = node.op();
  // Core offers nothing past op set 1, whose elementwise primitives have the ids in this range.
  if (op >= SW_OP_ADD && op <= SW_OP_ATANH) return lower_elementwise;
  switch (op) {
    case SW_OP_RELU:
    case SW_OP_SIGMOID:
    case SW_OP_SILU:
    case SW_OP_GELU: return lower_elementwise;
    case SW_OP_CLIP: return lower_clip;
    case SW_OP_IOTA: return lower_iota;
    case SW_OP_STOP_GRADIENT:
    case SW_OP_RESHAPE:
    case SW_OP_TRANSPOSE:
    case SW_OP_BROADCAST:
    case SW_OP_SLICE: return lower_view;
    case SW_OP_UPDATE_SLICE: return lower_update_slice;
    case SW_OP_CONCAT: return lower_concat;
    case SW_OP_PAD: return lower_pad;
    case SW_OP_GATHER: return lower_gather;
    case SW_OP_SCATTER: return lower_scatter;
    case SW_OP_SORT: return lower_sort;
    case SW_OP_RANDOM_BITS: return lower_random_bits;
    case SW_OP_REDUCE:
    case SW_OP_ARG_REDUCE:
    case SW_OP_MEAN: return lower_reduce;
    case SW_OP_CUMULATIVE: return lower_cumulative;
    case SW_OP_SOFTMAX:
    case SW_OP_LOG_SOFTMAX: return lower_softmax;
    case SW_OP_LAYER_NORM:
    case SW_OP_RMS_NORM: return lower_layer_norm;
    case SW_OP_GROUP_NORM: return lower_group_norm;
    case SW_OP_BATCH_NORM: return lower_batch_norm;
    case SW_OP_MATMUL: return lower_matmul;
    case SW_OP_ATTENTION: return has_attention_kernel(node) ? lower_attention : nullptr;
    case SW_OP_CONV:
    case SW_OP_CONV_TRANSPOSE:
    case SW_OP_CONV_WEIGHT_GRAD: return lower_conv;
    case SW_OP_MAX_POOL:
    case SW_OP_AVG_POOL: return lower_pool;
    default: return nullptr;
  }
}

}  // namespace

std::optional<std::string> why_not(const Node& node, int major) {
  if (node.op() == SW_OP_ATTENTION && major < 8)
    return "its kernel for attention needs compute capability 8.0";
  if (lowering_of(node) != nullptr) return std::nullopt;
  return "it has no kernel for " + std::string(node.op_name()) + " as a whole";
}

Plan make_plan(const sw_subgraph& subgraph, const Planners& planners) {
  Builder b(subgraph, planners);
  for (const Node node : sdk::nodes(subgraph)) {
    lowering_of(node)(b, node);
    for (const sw_value* value : node.outputs()) b.write_outputs(*value);
  }
  return std::move(b).finish();
}

}  // namespace samewise::cuda
