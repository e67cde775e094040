// Tensors with their elements in other places. Axes may be negative. Each throws as
// `does_not_apply` if the tensor has no such axis, or if the axis cannot be so divided.
#pragma once

#include "conformance/causes/nearby/program.hpp"

namespace samewise::conformance::nearby {

Tensor with_shape(const Tensor& tensor, const Shape& shape);
Tensor with_axes(const Tensor& tensor, const Ints& permutation);
// Element i of the axis is the old one at `source(i, size)`, or zero if that is out of range.
Tensor along(const Tensor& tensor, int64_t axis,
             const std::function<int64_t(int64_t i, int64_t size)>& source);
// The axis is `repeats` runs of as many equal blocks as `order` has entries. In each run, block i
// is the old block `order[i]`, or zeros if that is -1.
Tensor with_blocks(const Tensor& tensor, int64_t axis, const Ints& order, int64_t repeats = 1);
// The axis is a matrix of `rows` rows of items that are `width` long. This is its transpose.
Tensor regrouped(const Tensor& tensor, int64_t axis, int64_t rows, int64_t width = 1);
// Its leading corner, with zeros where it is too small.
Tensor corner_of(const Tensor& tensor, const Shape& shape);

// The order of the axes that undoes this one.
Ints inverse_of(const Ints& permutation);
// All orders of so many things but the usual one.
std::vector<Ints> other_orders(int64_t count);

}  // namespace samewise::conformance::nearby
