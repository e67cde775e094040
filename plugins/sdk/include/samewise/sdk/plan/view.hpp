// A tensor in a plan: strides over a buffer. Transposes, broadcasts, slices and most reshapes only
// make new views. An "order" is a layout: the axes from the outermost in memory to the innermost.
#pragma once

#include <cstdlib>
#include <optional>
#include <samewise/sdk/plan/ints.hpp>
#include <utility>
#include <vector>

namespace samewise::sdk {

inline Ints row_major(int64_t rank) { return axis_range(0, rank); }

// Without gaps. Those of an empty tensor are all 0, since the other sizes could overflow.
inline Ints strides_in_order(const Ints& shape, const Ints& order) {
  Ints strides(shape.size());
  int64_t stride = shape.contains(0) ? 0 : 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return strides;
}

struct View {
  static constexpr int no_buffer = -1;

  int buffer = no_buffer;  // An index into the plan's buffers.
  sw_dtype dtype = 0;
  Ints shape = {};
  Ints strides = {};   // In elements. They may be negative or 0.
  int64_t offset = 0;  // In elements.

  bool operator==(const View&) const = default;

  int64_t rank() const { return std::ssize(shape); }
  int64_t count() const { return sw_element_count(shape.begin(), shape.size()); }
  int64_t element_size() const { return sw_dtype_bits(dtype) / 8; }

  // The count of elements, with those that a broadcast repeats counted once.
  int64_t distinct_count() const {
    int64_t result = 1;
    for (int64_t axis = 0; axis < rank(); ++axis) result *= strides[axis] == 0 ? 1 : shape[axis];
    return result;
  }
  bool varies_only_along(const Ints& axes) const {
    return permuted(axes).distinct_count() == distinct_count();
  }

  // Axes that say nothing about the layout, being broadcast or of size 1, keep their places.
  Ints order() const {
    Ints places;
    for (int64_t axis = 0; axis < rank(); ++axis) {
      if (shape[axis] > 1 && strides[axis] != 0) places.push_back(axis);
    }
    Ints result = row_major(rank());
    for (const int64_t axis : places) {
      const auto lies_outside = [&](int64_t other) {
        return std::pair(std::abs(strides[other]), axis) >
               std::pair(std::abs(strides[axis]), other);
      };
      result[places[std::ranges::count_if(places, lies_outside)]] = axis;
    }
    return result;
  }

  bool is_dense(const Ints& order) const {
    const Ints wanted = strides_in_order(shape, order);
    for (int64_t axis = 0; axis < rank(); ++axis) {
      if (shape[axis] > 1 && strides[axis] != wanted[axis]) return count() == 0;
    }
    return true;
  }
  bool is_dense() const { return is_dense(row_major(rank())); }

  // Axes that are left out stay at index 0.
  View permuted(const Ints& axes) const {
    return {buffer, dtype, picked(shape, axes), picked(strides, axes), offset};
  }
  // With the last two axes swapped.
  View transposed() const { return permuted(moved_last(row_major(rank()), {rank() - 2})); }

  // The view's axes become `axes` of the shape `to`, and it repeats along the others.
  View broadcast_along(const Ints& axes, const Ints& to) const {
    View result{buffer, dtype, to, Ints(to.size()), offset};
    for (int64_t axis = 0; axis < rank(); ++axis) {
      if (shape[axis] != 1) result.strides[axes[axis]] = strides[axis];
    }
    return result;
  }
  View broadcast(const Ints& to) const {
    return broadcast_along(axis_range(std::ssize(to) - rank(), std::ssize(to)), to);
  }

  View narrowed(int64_t axis, int64_t start, int64_t size, int64_t step = 1) const {
    View result = *this;
    result.offset += start * strides[axis];
    result.shape[axis] = size;
    // The step of a single element may be so large that this would overflow.
    if (size > 1) result.strides[axis] *= step;
    return result;
  }
  View sliced(const Ints& starts, const Ints& sizes, const Ints& steps) const {
    View result = *this;
    for (int64_t axis = 0; axis < rank(); ++axis) {
      result = result.narrowed(axis, starts[axis], sizes[axis], steps[axis]);
    }
    return result;
  }
  View reversed(const Ints& axes) const {
    View result = *this;
    for (const int64_t a : axes) result = result.narrowed(a, shape[a] - 1, shape[a], -1);
    return result;
  }

  // Nothing if no strides can express it. The caller then copies the view to a dense one first.
  std::optional<View> reshaped(const Ints& to) const {
    View result{buffer, dtype, to, Ints(to.size()), offset};
    if (count() == 0) return result;
    // New axes are cut, from the inside out, off a run of `left` elements that are `stride` apart.
    int64_t source = rank();
    int64_t left = 1;
    int64_t stride = 1;
    for (size_t axis = to.size(); axis-- > 0;) {
      while (left % to[axis] != 0) {
        if (shape[--source] == 1) continue;
        if (left == 1) stride = strides[source];
        if (strides[source] != stride * left) return std::nullopt;
        left *= shape[source];
      }
      result.strides[axis] = stride;
      stride *= to[axis];
      left /= to[axis];
    }
    return result;
  }
};

using Views = std::vector<View>;

// Gives views of one shape as few axes as they can share: it drops those of size 1, and joins
// neighbours that every view steps through evenly. At least one axis is left.
inline void merge_axes(std::span<View> views) {
  Ints shape, kept;  // For each new axis, its size and the innermost of the axes that it joins.
  for (int64_t axis = 0; axis < views[0].rank(); ++axis) {
    const int64_t size = views[0].shape[axis];
    if (size == 1) continue;
    const auto continues = [&](const View& view) {
      return view.strides[kept.back()] == view.strides[axis] * size;
    };
    if (kept.size() == 0 || !std::ranges::all_of(views, continues)) {
      shape.push_back(1);
      kept.push_back(axis);
    }
    shape.back() *= size;
    kept.back() = axis;
  }
  for (View& view : views) {
    view.shape = kept.size() == 0 ? Ints{1} : shape;
    view.strides = kept.size() == 0 ? Ints{0} : picked(view.strides, kept);
  }
}

}  // namespace samewise::sdk
