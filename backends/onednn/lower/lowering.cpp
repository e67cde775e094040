// Which nodes the backend accepts, and the steps that each group of them becomes.
#include <cfloat>

#include "fuse/fuse.hpp"

namespace samewise::onednn {
namespace {

using Lower = View (*)(Plan&, const Node&, const Views&);

// oneDNN leaves the result of a sum of no terms unwritten.
template <Lower LowerFloats, Lower LowerIntegers = nullptr>
View lower_sum(Plan& plan, const Node& node, const Views& in) {
  if (in[0].count() == 0 || in[1].count() == 0) {
    return filled(plan, node.output().dtype, result_shape(node), 0);
  }
  return (is_float(in[0].dtype) ? LowerFloats : LowerIntegers)(plan, node, in);
}

template <auto LowerWithEpilogue>
View lower_bare(Plan& plan, const Node& node, const Views& in) {
  return LowerWithEpilogue(plan, node, in, {}).value();
}

bool has_terms_and_scale(const Node& attention) {
  const double scale = std::abs(attention.real("scale"));
  return sdk::element_count(attention.input(1)) != 0 &&
         (scale == 0 || (scale >= FLT_MIN && scale <= FLT_MAX));
}

// Null for the ops that `refusal_of` lists apart, and for those that have no kernel.
Lower lowering_of(const Node& node) {
  if (sdk::is_view(node)) return lower_view;
  switch (node.op()) {
    case SW_OP_IOTA: return lower_iota;
    case SW_OP_UPDATE_SLICE: return lower_update_slice;
    case SW_OP_PAD: return lower_pad;
    case SW_OP_GATHER: return lower_gather;
    case SW_OP_SCATTER: return lower_scatter;
    case SW_OP_REDUCE: return lower_reduce;
    case SW_OP_MEAN: return lower_mean;
    case SW_OP_ARG_REDUCE: return lower_arg_reduce;
    case SW_OP_CUMULATIVE: return lower_cumulative;
    case SW_OP_MATMUL: return lower_sum<lower_bare<lower_matmul>, lower_integer_matmul>;
    case SW_OP_CONV: return lower_sum<lower_bare<lower_conv>, lower_integer_conv>;
    case SW_OP_CONV_TRANSPOSE: return lower_sum<lower_conv_transpose>;
    case SW_OP_CONV_WEIGHT_GRAD: return lower_sum<lower_conv_weight_grad>;
    case SW_OP_MAX_POOL:
    case SW_OP_AVG_POOL: return lower_pool;
    case SW_OP_MAX_POOL_GRAD:
    case SW_OP_AVG_POOL_GRAD: return lower_pool_grad;
    case SW_OP_RESIZE:
      return node.integer("interpolation") == SW_INTERPOLATE_LINEAR ? lower_linear_resize : nullptr;
    case SW_OP_RANDOM_BITS: return lower_random_bits;
    case SW_OP_SOFTMAX:
    case SW_OP_LOG_SOFTMAX: return lower_softmax;
    case SW_OP_LAYER_NORM:
    case SW_OP_RMS_NORM: return lower_layer_norm;
    case SW_OP_GROUP_NORM: return lower_group_norm;
    case SW_OP_ATTENTION: return has_terms_and_scale(node) ? lower_attention : nullptr;
    case SW_OP_CACHE_ATTENTION: return has_terms_and_scale(node) ? lower_cache_attention : nullptr;
    case SW_OP_PACKED_MATMUL: return has_whole_vectors(node) ? lower_packed_matmul : nullptr;
    default: return nullptr;
  }
}

// Any other kernel computes in f32.
bool has_f64_kernel(const Node& node) {
  return sdk::is_view(node) || is_elementwise_in_f64(node) ||
         node.is_any_of({SW_OP_IOTA, SW_OP_UPDATE_SLICE, SW_OP_CONCAT, SW_OP_PAD, SW_OP_GATHER,
                         SW_OP_SCATTER, SW_OP_REDUCE, SW_OP_MEAN, SW_OP_ARG_REDUCE,
                         SW_OP_CUMULATIVE, SW_OP_SORT, SW_OP_TOP_K, SW_OP_MATMUL, SW_OP_CONV,
                         SW_OP_CONV_TRANSPOSE, SW_OP_CONV_WEIGHT_GRAD, SW_OP_MAX_POOL,
                         SW_OP_AVG_POOL, SW_OP_LOG_SOFTMAX});
}

bool has_kernel(const Node& node) {
  return lowering_of(node) != nullptr || is_elementwise(node) || is_training_norm(node) ||
         is_fused_recurrence(node) || node.is_any_of({SW_OP_SORT, SW_OP_TOP_K, SW_OP_CONCAT});
}

bool involves_f64(const Node& node) {
  const auto is_f64 = [](const sw_value* value) { return value->dtype == SW_F64; };
  return std::ranges::any_of(node.inputs(), is_f64) || std::ranges::any_of(node.outputs(), is_f64);
}

// In a profile, the nodes belong to the last step that does more than copy, unless one has them.
void assign_nodes(const Nodes& nodes, std::span<Step> steps) {
  const auto has_nodes = [](const Step& step) { return !step.nodes.empty(); };
  if (steps.empty() || std::ranges::any_of(steps, has_nodes)) return;
  const auto main = std::find_if(steps.rbegin(), steps.rend() - 1,
                                 [](const Step& step) { return !step.is_copy; });
  for (const Node& node : nodes) main->nodes.push_back(node.get());
}

// Also if a chain follows it, which it will take over.
bool ends_in_gemm(const std::vector<Step>& steps) {
  return steps.back().gemm || (steps.back().code && steps.size() > 1 && steps.end()[-2].gemm);
}

void lower_chain(Plan& plan, const Nodes& nodes, bool is_output) {
  const sw_value& result = nodes.back().output();
  Chain chain(plan, sdk::shape(result));
  std::map<uint64_t, Term> computed;
  for (const Node& node : nodes) {
    Terms terms;
    for (const sw_value* input : node.inputs()) {
      if (const auto found = computed.find(input->id); found != computed.end()) {
        terms.push_back(found->second);
      } else if (plan.view_of(*input).shape == chain.shape()) {
        terms.push_back(chain.read(plan.view_of(*input)));
      }
    }
    computed[node.output().id] = lower_elementwise(plan, chain, node, terms);
  }
  const Ints order = is_output ? row_major(result.rank) : chain.order();
  plan.define(result, chain.write(computed[result.id], order, name_of(nodes)));
}

bool is_view_of_temporary(Plan& plan, const sw_value& value) {
  const View view = plan.view_of(value);
  const Buffer& buffer = plan.buffers[view.buffer];
  return buffer.kind == Buffer::temporary &&
         (!view.is_dense() || view.count() * view.element_size() != buffer.bytes);
}

}  // namespace

sdk::Refusal refusal_of(const Node& node) {
  const bool is_primitive = node.info() != nullptr && !node.has_trait(SW_TRAIT_COMPOSITE);
  if (!has_kernel(node)) {
    return is_primitive ? "it has no kernel for this op"
                        : "it runs this composite as its decomposition";
  }
  if (involves_f64(node) && !has_f64_kernel(node)) {
    return is_primitive ? "it has no f64 kernel for this op"
                        : "in f64 it runs this composite as its decomposition";
  }
  if (node.op() == SW_OP_RESIZE && !has_small_filters(node)) {
    return "an axis of this resize has more than 2^26 weights";
  }
  return std::nullopt;
}

void lower(const sw_subgraph& subgraph, Plan& plan) {
  Concats concats(subgraph);
  std::vector<bool> is_output(subgraph.value_count, false);
  for (const sw_value* output : sdk::outputs(subgraph)) is_output[output->id] = true;
  const auto lower_node = [&](const Node& node) {
    const sw_value& y = node.output();
    if (sdk::element_count(y) == 0) {
      for (const sw_value* output : node.outputs())
        plan.define(*output, plan.allocate(output->dtype, result_shape(node)));
    } else if (is_elementwise(node)) {
      lower_chain(plan, {node}, is_output[y.id]);
    } else if (is_fused_recurrence(node)) {
      plan.define(node, lower_recurrence(plan, node, plan.operands_of(node)));
    } else if (node.op() == SW_OP_CONCAT) {
      plan.define(y, concats.lower(plan, node, plan.operands_of(node)));
    } else if (node.is_any_of({SW_OP_SORT, SW_OP_TOP_K})) {
      plan.define(node, lower_sort(plan, node, plan.operands_of(node)));
    } else if (node.op() == SW_OP_RESHAPE && is_output[y.id] && !plan.constants.view(y)) {
      // Any other layout would be copied a second time.
      plan.define(y, lower_view(plan, node, {plan.dense(plan.view_of(node.input(0)))}));
    } else if (node.op() == SW_OP_RESIZE && is_output[y.id] &&
               sdk::element_count(y) > 2 * sdk::element_count(node.input(0))) {
      // It keeps its operand's layout, which is cheaper to change than the result's.
      plan.define(y, lower_linear_resize(plan, node, {plan.dense(plan.view_of(node.input(0)))}));
    } else if (plan.constants.view(y) == nullptr) {
      plan.define(y, lowering_of(node)(plan, node, plan.operands_of(node)));
    }
  };
  // An output that is a view would keep all of its buffer until the end. One that may take an
  // input's memory waits, since that input may still be read.
  std::vector<int64_t> early_output(subgraph.value_count, -1);
  for (uint64_t i = 0; i < subgraph.output_count; ++i) {
    if (subgraph.may_reuse[i] < 0) early_output[subgraph.outputs[i]->id] = static_cast<int64_t>(i);
  }
  std::vector<bool> is_written(subgraph.output_count);
  for (const auto& [nodes, lower_group] : group_nodes(subgraph, plan)) {
    const size_t first_step = plan.steps.size();
    const sw_value& y = nodes.back().output();
    if (!lower_group && is_elementwise(nodes[0]) && sdk::element_count(y) != 0) {
      lower_chain(plan, nodes, is_output[y.id]);
    } else if (!lower_group || !lower_group(plan, nodes)) {
      std::ranges::for_each(nodes, lower_node);
    }
    assign_nodes(nodes, std::span(plan.steps).subspan(first_step));
    if (plan.steps.size() > first_step && ends_in_gemm(plan.steps))
      concats.move_into_place(plan, y);
    if (const int64_t index = early_output[y.id]; index >= 0 && is_view_of_temporary(plan, y)) {
      plan.output(plan.view_of(y), index);
      is_written[index] = true;
    }
  }
  for (int64_t i = 0; i < std::ssize(is_written); ++i) {
    if (!is_written[i]) plan.output(plan.view_of(*subgraph.outputs[i]), i);
  }
  plan.drop_unneeded_steps();
  merge_steps(plan);
}

}  // namespace samewise::onednn
