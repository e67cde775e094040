// Turning nodes into steps. Each function takes the views of a node's operands, adds steps to the
// plan, and gives the views of the results, in whatever layout suits it. The first is not empty.
#pragma once

#include "plan/chain.hpp"
#include "plan/epilogue.hpp"

namespace samewise::onednn {

using sdk::Node;

inline Ints result_shape(const Node& node) { return to_ints(sdk::shape(node.output())); }

// Whether the node can be part of a chain.
bool is_elementwise(const Node& node);
// `terms` holds those of the operands that have the chain's shape, and `views` the others.
Term lower_elementwise(Plan& plan, Chain& chain, const Node& node, const Terms& terms,
                       const Views& views);

// These give nothing if the epilogue's scale cannot go into the weights.
std::optional<View> lower_conv(Plan& plan, const Node& node, const Views& in, Epilogue epilogue);
std::optional<View> lower_matmul(Plan& plan, const Node& node, const Views& in, Epilogue epilogue);
View lower_conv_transpose(Plan& plan, const Node& node, const Views& in);
View lower_conv_weight_grad(Plan& plan, const Node& node, const Views& in);
View lower_integer_conv(Plan& plan, const Node& node, const Views& in);
View lower_integer_matmul(Plan& plan, const Node& node, const Views& in);

bool is_view(const Node& node);
View lower_view(Plan& plan, const Node& node, const Views& in);
View lower_iota(Plan& plan, const Node& node, const Views& in);
View lower_pad(Plan& plan, const Node& node, const Views& in);
View lower_update_slice(Plan& plan, const Node& node, const Views& in);
View lower_gather(Plan& plan, const Node& node, const Views& in);
View lower_scatter(Plan& plan, const Node& node, const Views& in);

View lower_reduce(Plan& plan, const Node& node, const Views& in);
View lower_mean(Plan& plan, const Node& node, const Views& in);
View lower_cumulative(Plan& plan, const Node& node, const Views& in);
View lower_arg_reduce(Plan& plan, const Node& node, const Views& in);
Views lower_sort(Plan& plan, const Node& node, const Views& in);
View lower_pool(Plan& plan, const Node& node, const Views& in);
View lower_softmax(Plan& plan, const Node& node, const Views& in);
// layer_norm and rms_norm.
View lower_layer_norm(Plan& plan, const Node& node, const Views& in);
View lower_group_norm(Plan& plan, const Node& node, const Views& in);
View lower_attention(Plan& plan, const Node& node, const Views& in);
View lower_random_bits(Plan& plan, const Node& node, const Views& in);

// `x` inside a border of `value`, which has the result's shape.
View padded(Plan& plan, const View& x, const View& value, const Ints& order, Sizes low,
            Sizes interior);

// In f32. A row is `axes`, in that order. `parameters` is empty, a scale, or a scale and a bias.
View normalise_rows(Plan& plan, const View& x, const Ints& axes, const RowNorm& plain,
                    Views parameters);

// For a working type.
Folds folds_for(int64_t reduction, sw_dtype dtype);
// A view that repeats the reduction of no elements.
View identity(Plan& plan, int64_t reduction, sw_dtype dtype, const Ints& shape);
// An order that is left when some axes are removed, and the others are numbered anew.
Ints order_without(const Ints& order, Sizes axes);

}  // namespace samewise::onednn
