#include "conformance/causes/nearby/arrange.hpp"

#include <numeric>

namespace samewise::conformance::nearby {
namespace {

size_t existing_axis(const Tensor& tensor, int64_t axis) {
  if (axis < -tensor.rank() || axis >= tensor.rank()) does_not_apply();
  return axis < 0 ? axis + tensor.rank() : axis;
}

int64_t part_of(int64_t size, int64_t parts) {
  if (parts <= 0 || size % parts != 0) does_not_apply();
  return size / parts;
}

}  // namespace

Tensor with_shape(const Tensor& tensor, const Shape& shape) {
  if (element_count(shape) != tensor.count()) does_not_apply();
  return strided_copy(tensor, shape, dense_strides(shape), 0);
}

Tensor with_axes(const Tensor& tensor, const Ints& permutation) {
  if (std::ssize(permutation) != tensor.rank()) does_not_apply();
  const Shape shape = tensor.shape();
  const Ints strides = dense_strides(shape);
  return strided_copy(tensor, list_of(permutation, [&](int64_t axis) { return shape[axis]; }),
                      list_of(permutation, [&](int64_t axis) { return strides[axis]; }), 0);
}

Tensor along(const Tensor& tensor, int64_t axis,
             const std::function<int64_t(int64_t i, int64_t size)>& source) {
  const Shape shape = tensor.shape();
  const int64_t size = shape[existing_axis(tensor, axis)];
  const int64_t step = dense_strides(shape)[existing_axis(tensor, axis)];
  Ints sources;
  for (int64_t i = 0; i < size; ++i) sources.push_back(source(i, size));
  const Ints old = words_of(tensor);
  Ints words(old.size());
  for (int64_t i = 0; i < std::ssize(words); ++i) {
    const int64_t place = i / step % size;
    const int64_t from = sources[place];
    if (from >= 0 && from < size) words[i] = old[i + (from - place) * step];
  }
  return tensor_of_words(tensor.dtype(), shape, words);
}

Tensor with_blocks(const Tensor& tensor, int64_t axis, const Ints& order, int64_t repeats) {
  return along(tensor, axis, [&](int64_t i, int64_t size) {
    const int64_t run = part_of(size, repeats);
    const int64_t block = part_of(run, std::ssize(order));
    const int64_t own = i % run / block;
    return order[own] < 0 ? -1 : i + (order[own] - own) * block;
  });
}

Tensor regrouped(const Tensor& tensor, int64_t axis, int64_t rows, int64_t width) {
  return along(tensor, axis, [&](int64_t i, int64_t size) {
    const int64_t columns = part_of(part_of(size, width), rows);
    const int64_t item = i / width;
    return (item % rows * columns + item / rows) * width + i % width;
  });
}

Tensor corner_of(const Tensor& tensor, const Shape& shape) {
  if (tensor.rank() != std::ssize(shape)) does_not_apply();
  const Shape own = tensor.shape();
  const Ints old = words_of(tensor);
  Ints words(element_count(shape));
  for (int64_t i = 0; i < std::ssize(words); ++i) {
    const Ints place = coordinates(shape, i);
    int64_t from = 0;
    for (size_t axis = 0; axis < own.size() && from >= 0; ++axis) {
      from = place[axis] < own[axis] ? from * own[axis] + place[axis] : -1;
    }
    if (from >= 0) words[i] = old[from];
  }
  return tensor_of_words(tensor.dtype(), shape, words);
}

Ints inverse_of(const Ints& permutation) {
  Ints inverse(permutation.size());
  const int64_t count = std::ssize(permutation);
  for (int64_t i = 0; i < count; ++i) inverse.at((permutation[i] + count) % count) = i;
  return inverse;
}

std::vector<Ints> other_orders(int64_t count) {
  Ints order(count);
  std::iota(order.begin(), order.end(), 0);
  std::vector<Ints> orders;
  while (std::ranges::next_permutation(order).found) orders.push_back(order);
  return orders;
}

}  // namespace samewise::conformance::nearby
