#include "plan/view.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace samewise::onednn {

Ints row_major(int64_t rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Ints strides_in_order(const Ints& shape, const Ints& order) {
  Ints strides(shape.size());
  int64_t stride = sdk::element_count(shape) == 0 ? 0 : 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return strides;
}

Ints picked(Sizes list, Sizes indices) {
  Ints result;
  for (const int64_t index : indices) result.push_back(list[index]);
  return result;
}

Ints joined(Ints first, const Ints& second) {
  for (const int64_t entry : second) first.push_back(entry);
  return first;
}

Ints inverse(const Ints& permutation) {
  Ints result(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) result[permutation[i]] = i;
  return result;
}

Ints View::order() const {
  Ints places;
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != 0) places.push_back(axis);
  }
  Ints sorted = places;
  std::ranges::sort(sorted, [&](int64_t a, int64_t b) {
    return std::pair(std::abs(strides[a]), b) > std::pair(std::abs(strides[b]), a);
  });
  Ints result = row_major(rank());
  for (size_t i = 0; i < places.size(); ++i) result[places[i]] = sorted[i];
  return result;
}

bool View::is_dense(const Ints& order) const {
  const Ints wanted = strides_in_order(shape, order);
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != wanted[axis]) return count() == 0;
  }
  return true;
}

int64_t View::distinct_count() const {
  int64_t result = 1;
  for (int64_t axis = 0; axis < rank(); ++axis) result *= strides[axis] == 0 ? 1 : shape[axis];
  return result;
}

View View::permuted(Sizes permutation) const {
  return {buffer, dtype, picked(shape, permutation), picked(strides, permutation), offset};
}

View View::broadcast(const Ints& to) const {
  View result{buffer, dtype, to, Ints(to.size(), 0), offset};
  for (int64_t back = 1; back <= rank(); ++back) {
    if (shape.end()[-back] != 1) result.strides.end()[-back] = strides.end()[-back];
  }
  return result;
}

View View::along(int64_t axis, const Ints& to) const {
  View result{buffer, dtype, to, Ints(to.size(), 0), offset};
  if (count() > 1) result.strides[axis] = strides[0];
  return result;
}

View View::narrowed(int64_t axis, int64_t start, int64_t size, int64_t step) const {
  View result = *this;
  result.offset += start * strides[axis];
  result.shape[axis] = size;
  // The step of a single element may be of any size.
  if (size > 1) result.strides[axis] *= step;
  return result;
}

View View::sliced(Sizes starts, Sizes sizes, Sizes steps) const {
  View result = *this;
  for (int64_t axis = 0; axis < rank(); ++axis) {
    result = result.narrowed(axis, starts[axis], sizes[axis], steps[axis]);
  }
  return result;
}

std::optional<View> View::reshaped(const Ints& to) const {
  View result{buffer, dtype, to, Ints(to.size(), 0), offset};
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

Lines::Lines(const Ints& shape, const Ints& order, Sizes axes) {
  for (const int64_t axis : order) {
    const bool chosen = std::ranges::count(axes, axis) != 0;
    (chosen ? length : length == 1 ? outer : inner) *= shape[axis];
  }
}

}  // namespace samewise::onednn
