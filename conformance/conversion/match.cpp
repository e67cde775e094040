#include "conformance/conversion/match.hpp"

#include <numeric>

#include "conformance/judge/numbers.hpp"

namespace samewise::conformance::conversion {
namespace {

Ints in_order(const Ints& list, const Ints& order) {
  return list_of(order, [&](int64_t axis) { return list[axis]; });
}

Tensor reshaped(const Tensor& tensor, const Shape& shape) {
  return tensor.shape() == shape ? tensor : strided_copy(tensor, shape, dense_strides(shape), 0);
}

// Integers that the type holds pass no double, which could round them. Others saturate.
Tensor retyped(const Tensor& tensor, sw_dtype dtype) {
  const auto is_held = [&](double x) { return is_in_range(dtype, x); };
  if (tensor.dtype() != dtype && is_integer(tensor.dtype()) && is_integer(dtype) &&
      std::ranges::all_of(numbers_of(tensor), is_held)) {
    return tensor_of_words(dtype, tensor.shape(), words_of(tensor));
  }
  if (tensor.dtype() == dtype) return tensor;
  // As doubles, all of a large tensor would be four times its size.
  constexpr int64_t piece = 4096;
  const Tensor from = tensor.plain();
  const Tensor to = Tensor::empty(dtype, from.shape());
  Numbers numbers(piece);
  for (int64_t done = 0; done < from.count(); done += piece) {
    const int64_t count = std::min(piece, from.count() - done);
    const auto at = [&](const Tensor& x) {
      return static_cast<std::byte*>(x.data()) + done * element_size(x.dtype());
    };
    check(sw_dtype_decode(from.dtype(), at(from), count, numbers.data()));
    check(sw_dtype_encode(dtype, numbers.data(), count, at(to)));
  }
  return to;
}

}  // namespace

Ints Match::converted_strides() const {
  const Ints dense = dense_strides(order.empty() ? original_form.shape : converted_form.shape);
  Ints strides = dense;
  for (size_t axis = 0; axis < order.size(); ++axis) strides[order[axis]] = dense[axis];
  return strides;
}

Tensor Match::as_converted(const Tensor& original_value) const {
  const Shape& shape = converted_form.shape;
  const Tensor moved = order.empty()
                           ? reshaped(original_value, shape)
                           : strided_copy(original_value, shape,
                                          in_order(dense_strides(original_form.shape), order), 0);
  if (!quantisation) return retyped(moved, converted_form.dtype);
  const auto quantise = [&](double x) {
    return std::nearbyint(x / quantisation->scale) + quantisation->zero_point;
  };
  return tensor_of(converted_form.dtype, shape, mapped(numbers_of(moved), quantise));
}

Tensor Match::as_original(const Tensor& converted_value) const {
  const Shape& shape = original_form.shape;
  const Tensor moved = order.empty() ? reshaped(converted_value, shape)
                                     : strided_copy(converted_value, shape, converted_strides(), 0);
  if (!quantisation) return retyped(moved, original_form.dtype);
  const auto dequantise = [&](double q) {
    return (q - quantisation->zero_point) * quantisation->scale;
  };
  return tensor_of(original_form.dtype, shape, mapped(numbers_of(moved), dequantise));
}

std::vector<Ints> orders_between(const Shape& original, const Shape& converted) {
  constexpr size_t highest_rank = 5;
  if (original == converted) return {{}};
  if (element_count(original) != element_count(converted)) return {};
  std::vector<Ints> orders;
  if (original.size() == converted.size() && original.size() <= highest_rank) {
    Ints order(original.size());
    std::iota(order.begin(), order.end(), 0);
    while (std::ranges::next_permutation(order).found) {
      if (in_order(original, order) == converted) orders.push_back(order);
    }
  }
  orders.emplace_back();
  return orders;
}

}  // namespace samewise::conformance::conversion
