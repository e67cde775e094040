#include "import/axes.hpp"

#include <set>

namespace samewise::onnx {

Tensor vector_of(sw_dtype dtype, const Reals& numbers) {
  return Tensor::from_doubles(dtype, {std::ssize(numbers)}, numbers);
}

Value integer_in(const Graph& graph, int64_t number) {
  return graph.constant(Tensor::of({}, Ints{number}));
}

Value integer_list(const Graph& graph, const Ints& numbers) {
  return graph.constant(vector_of(numbers));
}

Ints integers_of(const Tensor& tensor) {
  if (tensor.dtype() == SW_I64) return tensor.to_vector<int64_t>();
  if (is_float(tensor.dtype()) || tensor.dtype() == SW_U64) {
    invalid("sizes, axes and indices must be i32 or i64, not {}", dtype_name(tensor.dtype()));
  }
  const Reals numbers = tensor.to_doubles();
  return {numbers.begin(), numbers.end()};
}

int64_t resolve_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) invalid("the axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints resolve_axes(Ints axes, int64_t rank) {
  std::set<int64_t> seen;
  for (int64_t& axis : axes) {
    axis = resolve_axis(axis, rank);
    if (!seen.insert(axis).second) invalid("the axis {} is listed twice", axis);
  }
  return axes;
}

Ints axis_range(int64_t first, int64_t end) {
  Ints axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

int64_t count_steps(int64_t start, int64_t end, int64_t step) {
  if (step > 0 ? start >= end : start <= end) return 0;
  const int64_t span = checked_add(end, checked_mul(start, -1));
  return checked_add(checked_add(span, step > 0 ? -1 : 1) / step, 1);
}

int64_t extent(const Shape& shape, int64_t first, int64_t end) {
  return std::accumulate(shape.begin() + first, shape.begin() + end, int64_t{1}, checked_mul);
}

void require_rank(const Value& x, int64_t least, std::string_view role) {
  if (x.rank() < least) {
    invalid("{} has the shape {}, but needs at least {} axes", role, list_text(x.shape()), least);
  }
}

Value as_matrix(const Value& x, int64_t axis) {
  return reshape(x, {extent(x.shape(), 0, axis), extent(x.shape(), axis, x.rank())});
}

Value along_axis(const Value& vector, int64_t axis, const Shape& shape) {
  if (vector.shape() != Shape{shape[axis]}) {
    invalid("axis {} of {} needs a vector of {}, but got the shape {}", axis, list_text(shape),
            shape[axis], list_text(vector.shape()));
  }
  Shape aligned(shape.size() - axis, 1);
  aligned[0] = shape[axis];
  return broadcast(reshape(vector, aligned), shape);
}

Value widened(const Value& x) {
  return x.dtype() == SW_F16 || x.dtype() == SW_BF16 ? cast(x, SW_F32) : x;
}

Value as_real(const Value& x) { return is_float(x.dtype()) ? widened(x) : cast(x, SW_F64); }

int64_t size_of(const Value& x, int64_t axis) {
  return x.info().shape[resolve_axis(axis, x.rank())];
}

Shape sizes_of(const Value& x, int64_t first, int64_t end) {
  Shape sizes;
  for (int64_t axis = first; axis < end; ++axis) sizes.push_back(size_of(x, axis));
  return sizes;
}

Shape joined(Shape front, const Shape& back) {
  for (const int64_t size : back) front.push_back(size);
  return front;
}

Value with_shape(const Value& x, const Shape& pattern, std::string_view role) {
  const auto fits = [](int64_t wanted, int64_t size) { return wanted == -1 || wanted == size; };
  if (std::ranges::equal(pattern, x.shape(), fits)) return x;
  std::string wanted;
  for (const int64_t size : pattern) {
    wanted += (wanted.empty() ? "" : ", ") + (size == -1 ? "?" : std::to_string(size));
  }
  invalid("{} must have the shape [{}], not {}", role, wanted, list_text(x.shape()));
}

Value with_rank(const Value& x, int64_t rank, std::string_view role) {
  return with_shape(x, Shape(rank, -1), role);
}

Value as_scalar(const Value& x, std::string_view role) {
  if (element_count(x.shape()) != 1) {
    invalid("{} must be one number, but has the shape {}", role, list_text(x.shape()));
  }
  return reshape(x, {});
}

Value scalar_if_single(const Value& x) {
  return element_count(x.shape()) == 1 ? reshape(x, {}) : x;
}

Value pick(const Value& x, int64_t axis, int64_t index) {
  return squeeze(slice(x, axis, index, 1), axis);
}

Value fit_axis(const Value& x, int64_t axis, int64_t size, double fill) {
  const int64_t given = size_of(x, axis);
  if (size <= given) return size == given ? x : slice(x, axis, 0, size);
  Ints high(x.rank(), 0);
  high[x.axis(axis)] = size - given;
  return pad(x, Ints(x.rank(), 0), high, fill);
}

Value positions(const Graph& graph, int64_t size, int64_t trailing) {
  return iota(graph, SW_I64, joined({size}, Shape(trailing, 1)), 0);
}

Value gather_per_sample(const Value& x, const Value& indices, int64_t axis, int64_t batch_dims) {
  return apply(SW_OP_GATHER, {x, indices},
               {{"axis", axis}, {"batch_dims", batch_dims}, {"out_of_range", SW_INDEX_CLAMP}});
}

Value scatter_per_sample(const Value& x, const Value& indices, const Value& updates, int64_t axis,
                         int64_t reduction) {
  return apply(SW_OP_SCATTER, {x, indices, updates},
               {{"axis", axis},
                {"batch_dims", 1},
                {"reduction", reduction},
                {"out_of_range", SW_INDEX_DROP}});
}

Value scale_for_squares(const Value& x, const Ints& axes) {
  const bool is_double = x.dtype() == SW_F64;
  const Value largest = maximum(reduce(abs(x), SW_REDUCE_MAX, axes, true), 0);
  const Value one = full(x.graph(), x.dtype(), {}, 1);
  return select(
      largest > (is_double ? 0x1p400 : 0x1p48), is_double ? 0x1p-600 : 0x1p-80,
      select(largest < (is_double ? 0x1p-400 : 0x1p-40), is_double ? 0x1p600 : 0x1p90, one));
}

}  // namespace samewise::onnx
