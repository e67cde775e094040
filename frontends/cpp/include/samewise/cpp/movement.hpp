// Ops that move elements. A negative axis counts from the end.
#pragma once

#include <samewise/cpp/graph.hpp>

namespace samewise {

// One size may be -1, and is then inferred.
inline Value reshape(const Value& x, Shape shape, const Where& where = Where::current()) {
  if (std::count(shape.begin(), shape.end(), -1) == 1) {
    uint64_t known = 1;
    for (const int64_t size : shape) known *= size == -1 ? 1 : size;
    if (known != 0) *std::find(shape.begin(), shape.end(), -1) = element_count(x.shape()) / known;
  }
  return x.has_shape(shape) ? x : apply(SW_OP_RESHAPE, {x}, {{"shape", shape}}, where);
}

inline Value transpose(const Value& x, Ints permutation, const Where& where = Where::current()) {
  for (int64_t& axis : permutation) axis = x.axis(axis);
  return apply(SW_OP_TRANSPOSE, {x}, {{"permutation", permutation}}, where);
}

inline Value broadcast(const Value& x, const Shape& shape, const Where& where = Where::current()) {
  return x.has_shape(shape) ? x : apply(SW_OP_BROADCAST, {x}, {{"shape", shape}}, where);
}

// The shape that NumPy would broadcast both to.
inline Shape broadcast_shapes(const Shape& a, const Shape& b,
                              const Where& where = Where::current()) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto size = result.rbegin();
  for (auto other = shorter.rbegin(); other != shorter.rend(); ++other, ++size) {
    if (*size == 1) *size = *other;
    if (*other != 1 && *other != *size) {
      throw Error(SW_INVALID_ARGUMENT,
                  "the shapes " + shape_text(a) + " and " + shape_text(b) + " do not broadcast",
                  where);
    }
  }
  return result;
}

// A tensor of one number, which takes no memory.
inline Value full(const Graph& graph, sw_dtype dtype, const Shape& shape, double number,
                  const Where& where = Where::current()) {
  return broadcast(graph.constant(Tensor::from_doubles(dtype, {}, {number}), where), shape, where);
}

inline Value iota(const Graph& graph, sw_dtype dtype, const Shape& shape, int64_t axis,
                  const Where& where = Where::current()) {
  return graph.add(SW_OP_IOTA, {}, {{"type", dtype}, {"shape", shape}, {"axis", axis}}, where)[0];
}

// `size` elements along one axis, from `start`.
inline Value slice(const Value& x, int64_t axis, int64_t start, int64_t size, int64_t step = 1,
                   const Where& where = Where::current()) {
  const int64_t at = x.axis(axis);
  if (at < 0 || at >= x.rank()) {
    throw Error(SW_INVALID_ARGUMENT,
                "slice: " + shape_text(x.shape()) + " has no axis " + std::to_string(axis), where);
  }
  Ints starts(x.rank(), 0);
  Ints sizes = x.shape();
  Ints steps(x.rank(), 1);
  starts[at] = start;
  sizes[at] = size;
  steps[at] = step;
  return apply(SW_OP_SLICE, {x}, {{"starts", starts}, {"sizes", sizes}, {"steps", steps}}, where);
}

inline Value update_slice(const Value& x, const Value& update, const Value& starts,
                          const Where& where = Where::current()) {
  return apply(SW_OP_UPDATE_SLICE, {x, update, starts}, {}, where);
}

inline Value concat(const Values& parts, int64_t axis, const Where& where = Where::current()) {
  return apply(SW_OP_CONCAT, parts, {{"axis", parts.empty() ? axis : parts[0].axis(axis)}}, where);
}

inline Value pad(const Value& x, const Ints& low, const Ints& high, double value = 0,
                 const Where& where = Where::current()) {
  return apply(SW_OP_PAD, {x, full(x.graph(), x.dtype(), {}, value, where)},
               {{"low", low}, {"high", high}, {"interior", Ints(x.rank(), 0)}}, where);
}

inline Value gather(const Value& x, const Value& indices, int64_t axis,
                    int64_t out_of_range = SW_INDEX_CLAMP, const Where& where = Where::current()) {
  return apply(SW_OP_GATHER, {x, indices},
               {{"axis", x.axis(axis)}, {"batch_dims", 0}, {"out_of_range", out_of_range}}, where);
}

inline Value scatter(const Value& x, const Value& indices, const Value& updates, int64_t axis,
                     int64_t reduction = SW_REDUCE_REPLACE, const Where& where = Where::current()) {
  return apply(SW_OP_SCATTER, {x, indices, updates},
               {{"axis", x.axis(axis)},
                {"batch_dims", 0},
                {"reduction", reduction},
                {"out_of_range", SW_INDEX_DROP}},
               where);
}

}  // namespace samewise
