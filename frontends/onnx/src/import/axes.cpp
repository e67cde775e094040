#include "import/axes.hpp"

namespace samewise::onnx {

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

Value checked_positions(const Call& call, const Value& indices, int64_t size) {
  if (!is_integer(indices.dtype())) invalid("indices cannot be {}", dtype_name(indices.dtype()));
  const Value wide = cast(indices, SW_I64);
  // The check would let a small negative index pass, so it gets one past the end instead.
  return call.checked_indices(select(wide < 0, size, wide), size);
}

Value gather_per_sample(const Value& x, const Value& indices, int64_t axis) {
  return apply(SW_OP_GATHER, {x, indices},
               {{"axis", axis}, {"batch_dims", 1}, {"out_of_range", SW_INDEX_CLAMP}});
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

Shape known_shape(const Call& call, size_t operand) {
  Shape shape = integers_of(call.known(operand));
  checked_bytes(SW_U8, shape);
  return shape;
}

}  // namespace samewise::onnx
