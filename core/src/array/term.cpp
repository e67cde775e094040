#include "array/term.hpp"

#include <algorithm>

#include "graph/graph.hpp"
#include "ops/expansion.hpp"

namespace samewise::core {

const Type& Term::type() const { return value_->type; }

Term Term::filled(double number) const { return expansion_->filled(type(), number); }

Term Term::widened() const { return is_half(dtype()) ? cast(*this, SW_F32) : *this; }

int64_t resolve_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) refuse("there is no axis ", axis, " in a value of rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Ints axes_from(int64_t first, int64_t rank, int64_t but) {
  Ints axes;
  for (int64_t axis = first; axis < rank; ++axis) {
    if (axis != but) axes.push_back(axis);
  }
  return axes;
}

double count_along(const Ints& shape, const Ints& axes) {
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(shape[axis]);
  return count;
}

Ints broadcast_shapes(const Ints& a, const Ints& b) {
  Ints result = a.size() >= b.size() ? a : b;
  const Ints& shorter = a.size() >= b.size() ? b : a;
  auto size = result.rbegin();
  for (auto other = shorter.rbegin(); other != shorter.rend(); ++other, ++size) {
    if (*size == 1) *size = *other;
    if (*other != 1 && *other != *size) {
      refuse("the shapes ", shape_text(a), " and ", shape_text(b), " do not broadcast");
    }
  }
  return result;
}

Terms broadcast_all(Terms terms) {
  Ints shape;
  for (const Term& x : terms) {
    if (x.shape() != shape) shape = broadcast_shapes(shape, x.shape());
  }
  for (Term& x : terms) x = broadcast(x, shape);
  return terms;
}

Term elementwise(sw_op op, Terms operands, std::vector<Attribute> attributes) {
  Expansion& expansion = operands[0].expansion();
  return expansion.add(op, broadcast_all(std::move(operands)), std::move(attributes));
}

Term operator/(const Term& a, const Term& b) {
  return elementwise(SW_OP_DIV, {a, b}, {{"division", SW_DIVISION_TRUE}});
}

Term compare(const Term& a, int64_t comparison, const Term& b) {
  return elementwise(SW_OP_COMPARE, {a, b}, {{"comparison", comparison}});
}

Term compare(const Term& a, int64_t comparison, double b) {
  return compare(a, comparison, a.filled(b));
}

Term select(const Term& condition, const Term& a, const Term& b) {
  return elementwise(SW_OP_SELECT, {condition, a, b});
}

Term cast(const Term& x, sw_dtype to, int64_t rounding, int64_t overflow) {
  if (x.dtype() == to && overflow == 0) return x;
  const bool truncates = is_floating(x.dtype()) && is_integer(to);
  const bool wraps = is_integer(x.dtype()) && is_integer(to);
  if (rounding == 0) rounding = truncates ? SW_ROUND_TOWARD_ZERO : SW_ROUND_HALF_TO_EVEN;
  if (overflow == 0 && is_floating(to)) overflow = SW_OVERFLOW_INFINITY;
  if (overflow == 0) overflow = wraps ? SW_OVERFLOW_WRAP : SW_OVERFLOW_SATURATE;
  return elementwise(SW_OP_CAST, {x},
                     {{"to", int64_t{to}}, {"rounding", rounding}, {"overflow", overflow}});
}

Term reshape(const Term& x, Ints shape) {
  if (std::ranges::count(shape, -1) == 1) {
    uint64_t known = 1;  // If it wraps, the op's check refuses the shape.
    for (const int64_t size : shape) known *= size == -1 ? 1 : size;
    if (known != 0) *std::ranges::find(shape, -1) = x.type().count() / known;
  }
  if (shape == x.shape()) return x;
  return x.expansion().add(SW_OP_RESHAPE, {x}, {{"shape", std::move(shape)}});
}

Term broadcast(const Term& x, const Ints& shape) {
  if (shape == x.shape()) return x;
  return x.expansion().add(SW_OP_BROADCAST, {x}, {{"shape", shape}});
}

Term slice(const Term& x, int64_t axis, int64_t start, int64_t size, int64_t step) {
  axis = resolve_axis(axis, x.rank());
  Ints starts(x.rank(), 0);
  Ints sizes = x.shape();
  Ints steps(x.rank(), 1);
  starts[axis] = start;
  sizes[axis] = size;
  steps[axis] = step;
  return x.expansion().add(SW_OP_SLICE, {x},
                           {{"starts", starts}, {"sizes", sizes}, {"steps", steps}});
}

Term transpose(const Term& x, Ints permutation) {
  for (int64_t& axis : permutation) axis = resolve_axis(axis, x.rank());
  if (permutation == axes_from(0, x.rank())) return x;
  return x.expansion().add(SW_OP_TRANSPOSE, {x}, {{"permutation", std::move(permutation)}});
}

Term swap_axes(const Term& x, int64_t first, int64_t second) {
  Ints order = axes_from(0, x.rank());
  std::swap(order[resolve_axis(first, x.rank())], order[resolve_axis(second, x.rank())]);
  return transpose(x, order);
}

Term gather(const Term& x, int64_t axis, const Term& indices, int64_t out_of_range,
            int64_t batch_dims) {
  return x.expansion().add(
      SW_OP_GATHER, {x, indices},
      {{"axis", axis}, {"batch_dims", batch_dims}, {"out_of_range", out_of_range}});
}

Term reduce(const Term& x, int64_t reduction, const Ints& axes) {
  return x.expansion().add(
      SW_OP_REDUCE, {x},
      {{"reduction", reduction}, {"axes", axes}, {"result_type", int64_t{x.dtype()}}});
}

Term spread(const Term& x, int64_t reduction, const Ints& axes) {
  return unreduce(reduce(x, reduction, axes), axes, x.shape());
}

Term unreduce(const Term& x, const Ints& axes, const Ints& shape) {
  Ints kept = shape;
  for (const int64_t axis : axes) kept[axis] = 1;
  return broadcast(reshape(x, kept), shape);
}

}  // namespace samewise::core
