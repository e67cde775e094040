// Each of these defines a node's results. At least one of those has elements.
#pragma once

#include <bit>
#include <samewise/sdk/layout.hpp>

#include "kernels/vector_arguments.hpp"
#include "plan/builder.hpp"

namespace samewise::cuda {

using sdk::Node;

inline Ints shape_of(const sw_value& value) { return ints_of(sdk::shape(value)); }
inline Lines lines_of(const Ints& shape, int64_t axis) {
  return {span_of(shape, 0, axis), shape[axis], span_of(shape, axis + 1, std::ssize(shape))};
}

// That many terms, each times this, add up to no more than the largest of them.
inline float headroom_for(uint32_t terms) { return 1 / static_cast<float>(std::bit_ceil(terms)); }
// A fast kernel's sum in f32 takes no more in a row. The general kernels sum in f64.
constexpr int64_t most_terms_of_a_thread = 2048;

// movement.cpp
void lower_iota(Builder& b, const Node& node);
void lower_view(Builder& b, const Node& node);
void lower_concat(Builder& b, const Node& node);
void lower_pad(Builder& b, const Node& node);
void lower_update_slice(Builder& b, const Node& node);
void lower_gather(Builder& b, const Node& node);
void lower_scatter(Builder& b, const Node& node);
void lower_sort(Builder& b, const Node& node);
void lower_random_bits(Builder& b, const Node& node);

// reduction.cpp
void lower_reduce(Builder& b, const Node& node);
void lower_cumulative(Builder& b, const Node& node);
void lower_softmax(Builder& b, const Node& node);
void lower_layer_norm(Builder& b, const Node& node);
void lower_group_norm(Builder& b, const Node& node);
void lower_batch_norm(Builder& b, const Node& node);

// rows.cpp. The task needs its op, the result's type, and what is a norm's own. Nothing, with no
// step added, if x does not fit the kernel.
std::optional<View> launch_on_rows(Builder& b, RowArguments task, const View& x, const Ints& axes,
                                   const std::vector<View>& parameters = {});

// attention.cpp
bool has_attention_kernel(const Node& node);
void lower_attention(Builder& b, const Node& node);

// matmul.cpp
void lower_matmul(Builder& b, const Node& node);
// Of two matrices of floats, whose sizes fit 31 bits.
View multiply(Builder& b, Term& left, Term& right);
// An 8-bit operand minus its zero point, which varies along `axis` or not at all, in i16.
Term& centred_operand(Builder& b, const Node& node, size_t operand, int64_t axis);

// pools.cpp
void lower_pool(Builder& b, const Node& node);
Axes axes_of(const sdk::Layout& layout, const View& view);
Window window_of(const Node& node, const Ints& taps);

// conv.cpp
void lower_conv(Builder& b, const Node& node);

}  // namespace samewise::cuda
