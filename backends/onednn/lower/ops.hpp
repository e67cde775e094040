// Turning nodes into steps. Each function takes the views of a node's operands, adds steps to the
// plan, and gives the views of the results, in whatever layout suits it. The first is not empty.
#pragma once

#include <samewise/sdk/backend.hpp>

#include "lower/chain.hpp"

namespace samewise::onednn {

sdk::Refusal refusal_of(const Node& node);
// Adds the steps of a subgraph whose nodes were all accepted.
void lower(const sw_subgraph& subgraph, Plan& plan);

inline Ints result_shape(const Node& node) { return sdk::shape(node.output()); }

// Whether the node can be part of a chain.
bool is_elementwise(const Node& node);
bool is_elementwise_in_f64(const Node& node);
// `terms` holds those of the operands that have the chain's shape.
Term lower_elementwise(Plan& plan, Chain& chain, const Node& node, const Terms& terms);

// These give nothing if the epilogue's scale cannot go into the weights.
std::optional<View> lower_conv(Plan& plan, const Node& node, const Views& in, Epilogue epilogue);
std::optional<View> lower_matmul(Plan& plan, const Node& node, const Views& in, Epilogue epilogue);
// Likewise, and if the own kernels do not take it.
std::optional<View> lower_fused_conv_transpose(Plan& plan, const Node& node, const Views& in,
                                               Epilogue epilogue);
// [batch, M, K] times [batch, K, N], in the working type.
std::optional<View> batched_matmul(Plan& plan, const View& a, const View& b, Epilogue epilogue);
View lower_conv_transpose(Plan& plan, const Node& node, const Views& in);
View lower_conv_weight_grad(Plan& plan, const Node& node, const Views& in);
View lower_integer_conv(Plan& plan, const Node& node, const Views& in);
View lower_integer_matmul(Plan& plan, const Node& node, const Views& in);

View lower_view(Plan& plan, const Node& node, const Views& in);
View lower_iota(Plan& plan, const Node& node, const Views& in);
View lower_pad(Plan& plan, const Node& node, const Views& in);
View lower_update_slice(Plan& plan, const Node& node, const Views& in);
View lower_gather(Plan& plan, const Node& node, const Views& in);
View lower_scatter(Plan& plan, const Node& node, const Views& in);

// In the working type.
View reduced(Plan& plan, const View& x, const Ints& axes, int64_t reduction);
View averaged(Plan& plan, const View& x, const Ints& axes, sw_dtype result_type);
View lower_reduce(Plan& plan, const Node& node, const Views& in);
View lower_mean(Plan& plan, const Node& node, const Views& in);
View lower_cumulative(Plan& plan, const Node& node, const Views& in);
View lower_arg_reduce(Plan& plan, const Node& node, const Views& in);
// sort and top_k.
Views lower_sort(Plan& plan, const Node& node, const Views& in);
View lower_pool(Plan& plan, const Node& node, const Views& in);
View lower_pool_grad(Plan& plan, const Node& node, const Views& in);
// Whether the table of each axis's weights stays under 1 GiB.
bool has_small_filters(const Node& node);
View lower_linear_resize(Plan& plan, const Node& node, const Views& in);
View lower_softmax(Plan& plan, const Node& node, const Views& in);
// layer_norm and rms_norm.
View lower_layer_norm(Plan& plan, const Node& node, const Views& in);
View lower_group_norm(Plan& plan, const Node& node, const Views& in);
View lower_attention(Plan& plan, const Node& node, const Views& in);
View lower_cache_attention(Plan& plan, const Node& node, const Views& in);
// Whether its blocks are such as the kernels take.
bool has_whole_vectors(const Node& packed_matmul);
View lower_packed_matmul(Plan& plan, const Node& node, const Views& in);
View lower_random_bits(Plan& plan, const Node& node, const Views& in);
View lower_unfused_attention(Plan& plan, const sdk::UnfusedAttention& found);
View lower_unfused_norm(Plan& plan, const sdk::UnfusedNorm& found);

// For [batch, M, K] times [batch, K, N].
bool suits_row_dots(const Plan& plan, const View& a, const View& b);
View row_dots(Plan& plan, const View& a, const View& b);

// An lstm or a gru. Empty ones run as decompositions.
bool is_fused_recurrence(const Node& node);
Views lower_recurrence(Plan& plan, const Node& node, const Views& in);

// batch_norm on the batch's own statistics, or its gradient. Empty ones run as decompositions.
bool is_training_norm(const Node& node);
// y = max(normalised + addend, 0)
struct NormEpilogue {
  std::optional<View> addend;
  bool has_relu;
};
Views lower_batch_norm(Plan& plan, const Node& node, const Views& in, const NormEpilogue& epilogue);
// dy = gate <= 0 ? 0 : in[4] + addend. With a gate, that dy is a fourth result.
struct NormGradPrologue {
  std::optional<View> addend, gate;
};
Views lower_batch_norm_grad(Plan& plan, const Node& node, const Views& in,
                            const NormGradPrologue& prologue);

// `x` inside a border of `value`, which has the result's shape.
View padded(Plan& plan, const View& x, const View& value, const Ints& order, const Ints& low,
            const Ints& interior);

// A dense tensor as [outer, length, inner], around a run of axes that are neighbours in memory.
struct Lines {
  int64_t outer = 1, length = 1, inner = 1;

  Lines(const Ints& shape, const Ints& order, const Ints& axes) {
    bool is_past = false;
    for (const int64_t axis : order) {
      (axes.contains(axis) ? length : is_past ? inner : outer) *= shape[axis];
      is_past = is_past || axes.contains(axis);
    }
  }

  int64_t count() const { return outer * inner; }
  // The offset of a line's first element. The others follow at steps of `inner`.
  int64_t start(int64_t line) const { return line / inner * length * inner + line % inner; }
};

// For a working type.
Reducers reducers_for(int64_t reduction, sw_dtype dtype);
Kernel combiner_for(int64_t reduction, sw_dtype dtype);
// A view that repeats the reduction of no elements.
View identity(Plan& plan, int64_t reduction, sw_dtype dtype, const Ints& shape);
// An order that is left when some axes are removed, and the others are numbered anew.
Ints order_without(const Ints& order, const Ints& axes);

}  // namespace samewise::onednn
