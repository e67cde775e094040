#include "plan/view.hpp"

#include <algorithm>
#include <numeric>

namespace samewise::cuda {

Ints counting(int64_t begin, int64_t end) {
  Ints numbers(end - begin);
  std::iota(numbers.begin(), numbers.end(), begin);
  return numbers;
}

int64_t span_of(const Ints& shape, int64_t begin, int64_t end) {
  return sdk::element_count(sdk::Sizes(shape).subspan(begin, end - begin));
}

Ints other_axes(const Ints& axes, int64_t rank) {
  Ints others = counting(0, rank);
  std::erase_if(others, [&](int64_t axis) { return std::ranges::count(axes, axis) > 0; });
  return others;
}

Ints picked(const Ints& values, const Ints& positions) {
  Ints result;
  for (const int64_t position : positions) result.push_back(values[position]);
  return result;
}

Ints packed_strides(const Ints& shape, const Order& order) {
  Ints strides(shape.size());
  int64_t step = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = step;
    step *= shape[*axis];
  }
  return strides;
}

void merge_axes(Ints& shape, std::span<Ints> strides) {
  size_t kept = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = shape[axis];
    if (size == 1) continue;
    const bool joins = kept > 0 && std::ranges::all_of(strides, [&](const Ints& steps) {
                         return steps[kept - 1] == steps[axis] * size;
                       });
    if (!joins) shape[kept++] = 1;
    shape[kept - 1] *= size;
    for (Ints& steps : strides) steps[kept - 1] = steps[axis];
  }
  shape.resize(kept);
  for (Ints& steps : strides) steps.resize(kept);
  if (kept > 0) return;
  shape.push_back(1);
  for (Ints& steps : strides) steps.push_back(0);
}

Walk walk_of(Ints shape, Ints strides) {
  merge_axes(shape, {&strides, 1});
  Walk walk{std::ssize(shape)};
  std::ranges::copy(shape, walk.sizes);
  std::ranges::copy(strides, walk.strides);
  return walk;
}

bool View::is_packed(const Order& order) const {
  const Ints expected = packed_strides(shape, order);
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != expected[axis]) return count() == 0;
  }
  return true;
}

bool View::repeats() const {
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] == 0) return true;
  }
  return false;
}

bool View::varies_only_along(int64_t axis) const {
  return std::ranges::none_of(other_axes({axis}, rank()), [&](int64_t other) {
    return shape[other] > 1 && strides[other] != 0;
  });
}

Order View::order() const {
  Order axes = row_major(shape);
  std::ranges::sort(axes, {},
                    [&](int64_t axis) { return std::pair(-std::abs(strides[axis]), axis); });
  return axes;
}

View View::transposed(const Ints& permutation) const {
  return {buffer, dtype, picked(shape, permutation), picked(strides, permutation), offset};
}

View View::broadcast(const Ints& to) const {
  return spread(counting(std::ssize(to) - rank(), std::ssize(to)), to);
}

View View::spread(const Ints& axes, const Ints& to) const {
  View result{buffer, dtype, to, Ints(to.size()), offset};
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1) result.strides[axes[axis]] = strides[axis];
  }
  return result;
}

View View::sliced(const Ints& starts, const Ints& sizes, const Ints& steps) const {
  View result{buffer, dtype, sizes, strides, offset};
  for (int64_t axis = 0; axis < rank(); ++axis) {
    result.offset += starts[axis] * strides[axis];
    // The step of a single element may be as large as the user likes.
    if (sizes[axis] > 1) result.strides[axis] *= steps[axis];
  }
  return result;
}

View View::narrowed(int64_t axis, int64_t start, int64_t size) const {
  View result = *this;
  result.shape[axis] = size;
  result.offset += start * strides[axis];
  return result;
}

View View::reversed(const Ints& axes) const {
  View result = *this;
  for (const int64_t axis : axes) {
    result.offset += (shape[axis] - 1) * strides[axis];
    result.strides[axis] = -strides[axis];
  }
  return result;
}

std::optional<View> View::reshaped(const Ints& to) const {
  View result{buffer, dtype, to, Ints(to.size()), offset};
  if (count() == 0) return result;
  Ints runs = shape;
  Ints steps = strides;
  merge_axes(runs, {&steps, 1});
  for (size_t axis = to.size(); axis-- > 0;) {
    if (runs.back() == 1 && runs.size() > 1) {
      runs.pop_back();
      steps.pop_back();
    }
    if (runs.back() % to[axis] != 0) return std::nullopt;
    result.strides[axis] = steps.back();
    runs.back() /= to[axis];
    steps.back() *= to[axis];
  }
  return result;
}

}  // namespace samewise::cuda
