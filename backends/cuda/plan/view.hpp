// The SDK's views, and how the kernels of arguments.hpp and vector_arguments.hpp address them.
#pragma once

#include <samewise/sdk/plan.hpp>

#include "kernels/vector_arguments.hpp"

namespace samewise::cuda {

using sdk::axis_range, sdk::Ints, sdk::Node, sdk::row_major, sdk::View, sdk::Views;

// Every buffer starts at a multiple of this, and the libraries are told so.
constexpr int64_t library_alignment = 16;
inline bool is_aligned(const View& view) {
  return view.offset * view.element_size() % library_alignment == 0;
}

// The product of the sizes from `begin` to before `end`.
inline int64_t product_of(const Ints& shape, int64_t begin, int64_t end) {
  return sdk::element_count(picked(shape, axis_range(begin, end)));
}
inline int64_t rounded_up(int64_t size, int64_t unit) { return (size + unit - 1) / unit * unit; }
inline Ints other_axes(const Ints& axes, int64_t rank) { return without(row_major(rank), axes); }

Walk walk_of(const View& view);
// For a value from 1 to 2^31.
Divisor divisor_of(int64_t value);

// Whether the view's axes fit a Walk32, and its positions and offsets 31 bits with some room.
bool fits_32_bits(const View& view);
// The view must be short, once it is merged.
Walk32 walk32_of(const View& view);

// Whether every row along that axis is made of whole, aligned vectors.
bool has_vectors_along(const View& view, int64_t axis);
// The view with its axes merged, as few as they can be.
View merged(View view);

}  // namespace samewise::cuda
