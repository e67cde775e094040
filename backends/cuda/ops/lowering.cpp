// Which ops the backend takes whole. Core expands the other composites, and their pieces fuse.
#include "ops/ops.hpp"

namespace samewise::cuda {
namespace {

// The ops of kernels/chain.hpp.
bool is_chain_op(const Node& node) {
  return node.is_any_of(
      {SW_OP_ADD,        SW_OP_SUB,         SW_OP_MUL,   SW_OP_DIV,     SW_OP_REM,     SW_OP_NEG,
       SW_OP_ABS,        SW_OP_SIGN,        SW_OP_SQRT,  SW_OP_MINIMUM, SW_OP_MAXIMUM, SW_OP_ROUND,
       SW_OP_COMPARE,    SW_OP_SELECT,      SW_OP_AND,   SW_OP_OR,      SW_OP_XOR,     SW_OP_NOT,
       SW_OP_SHIFT_LEFT, SW_OP_SHIFT_RIGHT, SW_OP_CAST,  SW_OP_BITCAST, SW_OP_EXP,     SW_OP_EXPM1,
       SW_OP_LOG,        SW_OP_LOG1P,       SW_OP_POW,   SW_OP_ERF,     SW_OP_SIN,     SW_OP_COS,
       SW_OP_TAN,        SW_OP_ASIN,        SW_OP_ACOS,  SW_OP_ATAN,    SW_OP_ATAN2,   SW_OP_SINH,
       SW_OP_COSH,       SW_OP_TANH,        SW_OP_ASINH, SW_OP_ACOSH,   SW_OP_ATANH,   SW_OP_RELU,
       SW_OP_SIGMOID,    SW_OP_SILU,        SW_OP_GELU});
}

void lower_elementwise(Builder& b, const Node& node) {
  Term term{
      {.op = static_cast<uint16_t>(node.op()), .type = static_cast<uint16_t>(node.output().dtype)},
      shape_of(node.output())};
  for (const char* attribute : {"rounding", "division", "comparison", "form"}) {
    if (node.has(attribute)) term.instr.mode = node.integer(attribute);
  }
  if (node.has("overflow")) term.instr.overflow = node.integer("overflow");
  for (const sw_value* input : node.inputs()) term.operands.push_back(&b[*input]);
  b.define(node.output(), b.add(std::move(term)));
}

void lower_clip(Builder& b, const Node& node) {
  Term& raised = b.apply(SW_OP_MAXIMUM, {&b[node.input(0)], &b[node.input(1)]});
  b.define(node.output(), b.apply(SW_OP_MINIMUM, {&raised, &b[node.input(2)]}));
}

// With no element to compute, this is right for any op.
void lower_empty(Builder& b, const Node& node) {
  for (const sw_value* output : node.outputs()) {
    b.define(*output, b.allocate(output->dtype, shape_of(*output)));
  }
}

bool is_byte(sw_dtype dtype) { return dtype == SW_I8 || dtype == SW_U8; }

using Lowering = void (*)(Builder&, const Node&);

Lowering lowering_of(const Node& node, sw_allow allow) {
  const auto has_elements = [](const sw_value* value) { return sdk::element_count(*value) > 0; };
  if (std::ranges::none_of(node.outputs(), has_elements)) return lower_empty;
  if (is_chain_op(node)) return lower_elementwise;
  if (sdk::is_view(node)) return lower_view;
  switch (node.op()) {
    case SW_OP_CLIP: return lower_clip;
    case SW_OP_IOTA: return lower_iota;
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
    case SW_OP_PACKED_MATMUL: return has_packed_kernel(node) ? lower_packed_matmul : nullptr;
    case SW_OP_QUANTIZE: return is_byte(node.output().dtype) ? lower_quantize : nullptr;
    case SW_OP_DEQUANTIZE: return is_float(node.input(0).dtype) ? nullptr : lower_dequantize;
    case SW_OP_ATTENTION:
    case SW_OP_CACHE_ATTENTION:
      return has_attention_kernel(node, allow) ? lower_attention : nullptr;
    case SW_OP_CONV:
    case SW_OP_CONV_TRANSPOSE:
    case SW_OP_CONV_WEIGHT_GRAD: return lower_conv;
    case SW_OP_MAX_POOL:
    case SW_OP_AVG_POOL: return lower_pool;
    default: return nullptr;
  }
}

}  // namespace

std::optional<std::string> refusal_of(const Node& node, sw_allow allow) {
  if (lowering_of(node, allow) != nullptr) return std::nullopt;
  return "it has no kernel for " + std::string(node.op_name()) + " as a whole";
}

Plan make_plan(const sw_subgraph& subgraph, const Target& target) {
  Builder b(subgraph, target);
  sdk::Constants constants(subgraph);
  Grouping grouping(b.flow());
  for (size_t i = 0; i < b.flow().size(); ++i) {
    group_unfused_norm(b, constants, grouping, i);
    group_unfused_attention(b, constants, grouping, i);
  }
  for (const auto& [nodes, lower_group] : std::move(grouping).finish()) {
    if (!lower_group || !lower_group()) {
      for (const Node& node : nodes) lowering_of(node, b.allow())(b, node);
    }
    for (const sw_value* value : nodes.back().outputs()) b.write_if_output(*value);
  }
  return std::move(b).finish();
}

}  // namespace samewise::cuda
