// Each of these defines a node's results. At least one of those has elements.
#pragma once

#include <bit>
#include <functional>

#include "plan/builder.hpp"

namespace samewise::cuda {

// A group's function defines its result with a fused kernel, or gives false if that does not fit.
// Each group_ function adds the group that sdk::match_ finds at that node, if there is one.
using Grouping = sdk::Grouping<std::function<bool()>>;

inline Ints shape_of(const sw_value& value) { return sdk::shape(value); }
inline Lines lines_of(const Ints& shape, int64_t axis) {
  return {product_of(shape, 0, axis), shape[axis], product_of(shape, axis + 1, std::ssize(shape))};
}

inline sw_dtype at_least_f32(sw_dtype dtype) { return dtype == SW_F64 ? SW_F64 : SW_F32; }
// A power of two by which to scale that many terms, so that their sum cannot overflow.
inline float headroom_for(uint32_t terms) { return 1 / static_cast<float>(std::bit_ceil(terms)); }
// The most terms that one thread of a fast kernel sums in f32. The general kernels sum in f64.
constexpr int64_t max_terms_per_thread = 2048;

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
void group_unfused_norm(Builder& b, sdk::Constants& constants, Grouping& grouping, size_t index);

// rows.cpp. The task needs its op, the result's type, and what is a norm's own. Nothing, with no
// step added, if x does not fit the kernel.
std::optional<View> launch_on_rows(Builder& b, RowArguments task, const View& x, const Ints& axes,
                                   const Views& parameters = {});

// attention.cpp
bool has_attention_kernel(const Node& node, sw_allow allow);
void lower_attention(Builder& b, const Node& node);
void group_unfused_attention(Builder& b, sdk::Constants& constants, Grouping& grouping,
                             size_t index);

// matmul.cpp
void lower_matmul(Builder& b, const Node& node);
// Of two batches of float matrices, whose sizes fit 31 bits.
std::shared_ptr<Deferred> float_product(Builder& b, Term& left, Term& right, sw_dtype result_type);

// thin_product.cpp
bool has_packed_kernel(const Node& node);
void lower_packed_matmul(Builder& b, const Node& node);
// Of a row of floats and a matrix. Null if they do not fit the kernel.
std::shared_ptr<Deferred> thin_product(Builder& b, const View& left, const View& right,
                                       const Ints& shape);

// quantised.cpp
void lower_quantize(Builder& b, const Node& node);
void lower_dequantize(Builder& b, const Node& node);
// An 8-bit operand minus its zero point, which varies along `axis` or not at all, in i16.
Term& centred_operand(Builder& b, const Node& node, size_t operand, int64_t axis);
// These two give false, with no step added, if cuBLASLt does not take the node.
bool lower_byte_matmul(Builder& b, const Node& node);
bool lower_byte_conv(Builder& b, const Node& node);

// pools.cpp
void lower_pool(Builder& b, const Node& node);
Axes axes_of(const sdk::Layout& layout, const View& view);
Window window_of(const Node& node, const Ints& taps);

// conv.cpp
void lower_conv(Builder& b, const Node& node);
// The windows of x, which has its padding, as [sample, windows..., channel, taps...].
View windows_of(const Node& node, const View& x);

}  // namespace samewise::cuda
