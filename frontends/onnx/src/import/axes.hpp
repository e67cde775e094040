// Checking and rearranging the axes of values.
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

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
// For indices that do not count from the end: one outside 0 to size - 1 is an error. Gives i64.
Value checked_positions(const Call& call, const Value& indices, int64_t size);

// Each index of the first axis has its own `indices`, which start with that axis too.
Value gather_per_sample(const Value& x, const Value& indices, int64_t axis);
Value scatter_per_sample(const Value& x, const Value& indices, const Value& updates, int64_t axis,
                         int64_t reduction = SW_REDUCE_REPLACE);

// For a norm over those axes of f32 or f64, which stay with size 1: a power of 2 that keeps the
// squares from overflowing or vanishing. It is 1 unless they might.
Value scale_for_squares(const Value& x, const Ints& axes);

// The sizes of an operand that holds a shape. Their product does not overflow.
Shape known_shape(const Call& call, size_t operand);

}  // namespace samewise::onnx
