// Checking and rearranging the axes of values, and making small constants.
#pragma once

#include <samewise/cpp/array.hpp>

#include "errors.hpp"

namespace samewise::onnx {

using Reals = std::vector<double>;

template <class T>
Tensor vector_of(const std::vector<T>& elements) {
  return Tensor::of({std::ssize(elements)}, elements);
}
Tensor vector_of(sw_dtype dtype, const Reals& numbers);
// Constants of i64: a scalar, and a vector.
Value integer_in(const Graph& graph, int64_t number);
Value integer_list(const Graph& graph, const Ints& numbers);
Ints integers_of(const Tensor& tensor);

// An axis, or distinct axes, counted from 0. Each may be negative, and must be in range.
int64_t resolve_axis(int64_t axis, int64_t rank);
Ints resolve_axes(Ints axes, int64_t rank);
// first, first + 1, ..., end - 1.
Ints axis_range(int64_t first, int64_t end);

// How many of start, start + step, ... come before `end`. The step is not 0.
int64_t count_steps(int64_t start, int64_t end, int64_t step);
// The product of the sizes of the axes from `first` to before `end`.
int64_t extent(const Shape& shape, int64_t first, int64_t end);
inline int64_t extent(const Shape& shape) { return extent(shape, 0, std::ssize(shape)); }
void require_rank(const Value& x, int64_t least, std::string_view role);
// x as a matrix, whose columns are the axes from `axis` on.
Value as_matrix(const Value& x, int64_t axis);
// A vector with one element for each index of an axis, broadcast over `shape`.
Value along_axis(const Value& vector, int64_t axis, const Shape& shape);
// Formulas of several ops work in at least f32, and round once.
Value widened(const Value& x);
// The same, and integers become f64.
Value as_real(const Value& x);

// A negative axis counts from the end, here and below.
int64_t size_of(const Value& x, int64_t axis);
// The sizes of the axes from `first` to before `end`.
Shape sizes_of(const Value& x, int64_t first, int64_t end);
Shape joined(Shape front, const Shape& back);

// These give x back. In a pattern, -1 stands for any size.
Value with_shape(const Value& x, const Shape& pattern, std::string_view role);
Value with_rank(const Value& x, int64_t rank, std::string_view role);
// From any shape that has one element.
Value as_scalar(const Value& x, std::string_view role);
// Any other shape stays.
Value scalar_if_single(const Value& x);

// One index of an axis, which the result lacks.
Value pick(const Value& x, int64_t axis, int64_t index);
// Cuts off the end of an axis, or extends it with `fill`.
Value fit_axis(const Value& x, int64_t axis, int64_t size, double fill = 0);

// 0 to size - 1 as i64, followed by `trailing` axes of size 1.
Value positions(const Graph& graph, int64_t size, int64_t trailing = 0);

// Each index of the batch axes has its own `indices`, which start with those axes too.
Value gather_per_sample(const Value& x, const Value& indices, int64_t axis, int64_t batch_dims = 1);
Value scatter_per_sample(const Value& x, const Value& indices, const Value& updates, int64_t axis,
                         int64_t reduction = SW_REDUCE_REPLACE);

// For a norm over those axes of f32 or f64, which stay with size 1: a power of 2 that keeps the
// squares from overflowing or vanishing. It is 1 unless they might.
Value scale_for_squares(const Value& x, const Ints& axes);

}  // namespace samewise::onnx
