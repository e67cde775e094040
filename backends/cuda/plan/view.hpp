// Elements in one of a plan's buffers.
#pragma once

#include <optional>
#include <samewise/sdk/node.hpp>

#include "kernels/arguments.hpp"

namespace samewise::cuda {

using Ints = std::vector<int64_t>;
// A tensor's axes, from the outermost in memory to the innermost.
using Order = Ints;

// Every buffer starts at a multiple of this, and the libraries are told so.
constexpr int64_t library_alignment = 16;

inline Ints ints_of(sdk::Sizes sizes) { return {sizes.begin(), sizes.end()}; }
// The numbers from `begin` to before `end`.
Ints counting(int64_t begin, int64_t end);
inline Order row_major(const Ints& shape) { return counting(0, std::ssize(shape)); }
// The product of the sizes from `begin` to before `end`.
int64_t span_of(const Ints& shape, int64_t begin, int64_t end);
Ints other_axes(const Ints& axes, int64_t rank);
Ints picked(const Ints& values, const Ints& positions);
Ints packed_strides(const Ints& shape, const Order& order);

// Drops axes of size 1, and joins neighbours that every list of strides steps through evenly.
// At least one axis is left.
void merge_axes(Ints& shape, std::span<Ints> strides);
Walk walk_of(Ints shape, Ints strides);

struct View {
  static constexpr int no_buffer = -1;
  int buffer = no_buffer;
  sw_dtype dtype = 0;
  Ints shape = {};
  Ints strides = {};
  int64_t offset = 0;  // In elements.

  int64_t rank() const { return std::ssize(shape); }
  int64_t count() const { return sdk::element_count(shape); }
  bool is_aligned() const { return offset * sdk::element_size(dtype) % library_alignment == 0; }
  bool is_packed(const Order& order) const;
  bool repeats() const;
  bool varies_only_along(int64_t axis) const;
  Order order() const;

  View transposed(const Ints& permutation) const;
  View broadcast(const Ints& to) const;
  View sliced(const Ints& starts, const Ints& sizes, const Ints& steps) const;
  View narrowed(int64_t axis, int64_t start, int64_t size) const;
  View reversed(const Ints& axes) const;
  // Nothing if the strides do not allow it.
  std::optional<View> reshaped(const Ints& to) const;
  // The view's axes become `axes` of `to`, and it repeats along the others.
  View spread(const Ints& axes, const Ints& to) const;
};

}  // namespace samewise::cuda
