// Making and moving elements.
#include <algorithm>

#include "array/function.hpp"

namespace samewise::core::array {
namespace {

Term broadcast_to(FunctionCall& call) { return broadcast(call.operand(0), call.ints("shape")); }

Term permute(FunctionCall& call) {
  const Ints axes = axes_from(0, call.operand(0).rank());
  return transpose(call.operand(0),
                   call.has("axes") ? call.ints("axes") : Ints(axes.rbegin(), axes.rend()));
}

Term squeeze(FunctionCall& call) {
  const Term x = call.operand(0);
  const Ints axes = call.axes(x.rank());
  Ints shape = x.shape();
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (shape[*axis] == 1) {
      shape.erase(shape.begin() + *axis);
    } else if (call.has("axis")) {
      refuse("cannot squeeze the axis ", *axis, " of ", x.type().text());
    }
  }
  return reshape(x, shape);
}

Term flip(FunctionCall& call) {
  Term x = call.operand(0);
  for (const int64_t axis : call.axes(x.rank())) {
    if (const int64_t size = x.shape()[axis]; size > 1) x = slice(x, axis, size - 1, size, -1);
  }
  return x;
}

Terms stack(FunctionCall& call) {
  Terms parts = call.operands();
  for (Term& x : parts) x = expand_dims(x, {resolve_axis(call.integer("axis"), x.rank() + 1)});
  return call.add_op(parts);
}

Terms split(FunctionCall& call) {
  const Term x = call.operand(0);
  const int64_t size = x.shape()[call.axis()];
  Ints ends = call.ints("parts");
  if (call.argument("parts").kind == SW_ARGUMENT_INT) {
    const int64_t count = ends[0];
    if (count < 1 || size % count != 0) {
      refuse("the size ", size, " does not split into ", count, " equal parts");
    }
    // Any count divides an empty axis, and each part is a node.
    constexpr int64_t most_parts = int64_t{1} << 20;
    if (count > most_parts) refuse("it would make ", count, " parts; the limit is ", most_parts);
    ends = axes_from(1, count);
    for (int64_t& end : ends) end *= size / count;
  }
  Terms parts;
  int64_t start = 0;
  for (int64_t end : joined(ends, {size})) {
    end = std::clamp<int64_t>(end < 0 ? end + size : end, 0, size);
    parts.push_back(slice(x, call.axis(), end > start ? start : 0, std::max(end, start) - start));
    start = end;
  }
  return parts;
}

Terms pad(FunctionCall& call) {
  const int64_t rank = call.operand(0).rank();
  Ints widths = call.ints("widths");
  if (widths.size() == 1) widths.resize(2, int64_t{widths[0]});
  if (widths.size() == 2) {
    widths = joined(Ints(rank, widths[0]), Ints(rank, widths[1]));
  } else if (call.argument("widths").kind != SW_ARGUMENT_PAIRS && !widths.empty()) {
    refuse("the widths are one count, one pair, or a pair for each axis");
  }
  const auto middle = widths.begin() + std::ssize(widths) / 2;
  return call.add_op(call.operands(), {{"low", Ints(widths.begin(), middle)},
                                       {"high", Ints(middle, widths.end())},
                                       {"interior", Ints(rank, 0)}});
}

// Repeats, for each index of the axes before `first`, the block of the axes from there on. The
// copies lengthen `axis`.
Term repeat_blocks(const Term& x, int64_t first, int64_t axis, int64_t times) {
  if (times == 1) return x;
  const int64_t outer = sw_element_count(x.shape().data(), first);
  const int64_t inner = sw_element_count(x.shape().data() + first, x.rank() - first);
  Ints shape = x.shape();
  shape[axis] = checked_mul(shape[axis], times);
  return reshape(broadcast(reshape(x, {outer, 1, inner}), {outer, times, inner}), shape);
}

Term tile(FunctionCall& call) {
  const Ints& given = call.ints("reps");
  const int64_t added = std::ssize(given) - call.operand(0).rank();
  const Ints reps = joined(Ints(std::max<int64_t>(-added, 0), 1), given);
  Term x = expand_dims(call.operand(0), axes_from(0, added));
  for (int64_t axis = 0; axis < x.rank(); ++axis) x = repeat_blocks(x, axis, axis, reps[axis]);
  return x;
}

Term repeat(FunctionCall& call) {
  const auto [x, axis] = operand_and_axis(call);
  return repeat_blocks(x, axis + 1, axis, call.integer("repeats"));
}

// Keeps the elements whose column minus row has that relation to k.
template <int Comparison>
Term triangle(FunctionCall& call) {
  const Term x = call.operand(0);
  if (x.rank() < 2) refuse(x.type().text(), " holds no matrices");
  if (!is_integer(call.operand(1).dtype())) refuse("k must be an integer");
  const Term k = reshape(as_index(call.operand(1)), {});
  if (x.type().count() == 0) return x;
  // All but the comparison is done on one row and one column, and that in a narrow type if it fits.
  const int64_t rows = x.shape().end()[-2];
  const int64_t columns = x.shape().back();
  const sw_dtype dtype = rows < INT32_MAX - columns ? SW_I32 : SW_I64;
  const Term near =
      apply(SW_OP_MINIMUM, apply(SW_OP_MAXIMUM, k, k.filled(-rows)), k.filled(columns));
  const Term diagonal = cast(call.iota({rows, 1}, 0) + near, dtype);
  return select(compare(cast(call.iota({columns}, 0), dtype), Comparison, diagonal), x,
                x.filled(0));
}

Term roll(FunctionCall& call) {
  const Term given = call.operand(0);
  Term x = call.has("axis") ? given : reshape(given, {-1});
  const Ints& shifts = call.ints("shift");
  const Ints axes = call.has("axis") ? call.ints("axis") : Ints{0};
  const Ints counts = broadcast_shapes({std::ssize(shifts)}, {std::ssize(axes)});
  for (int64_t i = 0; i < counts[0]; ++i) {
    const int64_t axis = resolve_axis(axes[i % axes.size()], x.rank());
    const int64_t size = x.shape()[axis];
    const int64_t shift = size > 0 ? shifts[i % shifts.size()] % size : 0;
    if (shift == 0) continue;
    const int64_t cut = shift > 0 ? size - shift : -shift;
    x = call.add(SW_OP_CONCAT, {slice(x, axis, cut, size - cut), slice(x, axis, 0, cut)},
                 {{"axis", axis}});
  }
  return reshape(x, given.shape());
}

Term diagonal(FunctionCall& call) {
  const Term x = call.operand(0);
  const int64_t first = resolve_axis(call.integer("axis1"), x.rank());
  const int64_t second = resolve_axis(call.integer("axis2"), x.rank());
  if (first == second) refuse("the two axes are the same");
  const int64_t rows = x.shape()[first];
  const int64_t columns = x.shape()[second];
  const int64_t k = std::clamp(call.integer("offset"), -rows, columns);
  const int64_t count = k < 0 ? std::min(rows + k, columns) : std::min(rows, columns - k);
  const Term matrices = move_axis(move_axis(x, first, -1), second - (first < second ? 1 : 0), -1);
  const Term flat =
      reshape(matrices, joined(sizes_of(matrices, 0, -2), {checked_mul(rows, columns)}));
  if (count == 0) return slice(flat, -1, 0, 0);
  return slice(flat, -1, k < 0 ? -k * columns : k, count, count > 1 ? columns + 1 : 1);
}

Term sliding_windows(FunctionCall& call) {
  const Term x = call.operand(0);
  const int64_t size = x.shape()[call.axis()];
  const int64_t window = call.integer("window");
  const int64_t step = call.integer("step");
  if (window < 1 || window > size || step < 1) {
    refuse("windows of ", window, " in steps of ", step, " do not fit an axis of size ", size);
  }
  const Term starts = call.iota({(size - window) / step + 1, 1}, 0) * call.i64(step);
  const Term windows = gather(x, call.axis(), starts + call.iota({window}, 0), SW_INDEX_CLAMP);
  return move_axis(windows, call.axis() + 1, -1);
}

}  // namespace

Ints joined(Ints front, const Ints& back) {
  for (const int64_t size : back) front.push_back(size);
  return front;
}

Ints sizes_of(const Term& x, int64_t first, int64_t end) {
  const auto at = [&](int64_t axis) {
    return x.shape().begin() + (axis < 0 ? std::max<int64_t>(axis + x.rank(), 0) : axis);
  };
  return Ints(at(first), at(end));
}

Term as_index(const Term& x) {
  return x.dtype() == SW_I64 ? x : cast(x, SW_I64, 0, SW_OVERFLOW_SATURATE);
}

Term with_batch(const Term& x, const Ints& batch, int64_t kept) {
  return broadcast(x, joined(batch, sizes_of(x, -kept, x.rank())));
}

Term expand_dims(const Term& x, const Ints& axes) {
  Ints shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Term move_axis(const Term& x, int64_t from, int64_t to) {
  from = resolve_axis(from, x.rank());
  Ints order = axes_from(0, x.rank(), from);
  order.insert(order.begin() + resolve_axis(to, x.rank()), from);
  return transpose(x, order);
}

std::pair<Term, int64_t> operand_and_axis(const FunctionCall& call) {
  if (call.has("axis")) return {call.operand(0), call.axis()};
  return {reshape(call.operand(0), {-1}), 0};
}

FunctionDefs movement_functions() {
  return {
      {"reshape(x, shape)",
       "The same elements in another shape. One size may be -1, and is inferred.",
       [](FunctionCall& c) { return reshape(c.operand(0), c.ints("shape")); }},
      {"broadcast(x, shape)", nullptr, broadcast_to},
      {"broadcast_to(x, shape) as broadcast", nullptr, broadcast_to},
      {"broadcast_arrays(*arrays) -> list", "Each array, broadcast to the shape of them all.",
       [](FunctionCall& c) { return broadcast_all(c.operands()); }},
      {"transpose(x, axes: ints = None)", "Reorders the axes; by default it reverses them.",
       permute},
      {"swapaxes(x, first: int, second: int)", "Exchanges two axes.",
       [](FunctionCall& c) {
         return swap_axes(c.operand(0), c.integer("first"), c.integer("second"));
       }},
      {"moveaxis(x, source: int, destination: int)", "Moves one axis. The others keep their order.",
       [](FunctionCall& c) {
         return move_axis(c.operand(0), c.integer("source"), c.integer("destination"));
       }},
      {"expand_dims(x, axis: ints)", "These axes of the result are new, and have size 1.",
       [](FunctionCall& c) {
         return expand_dims(c.operand(0), c.axes(c.operand(0).rank() + std::ssize(c.ints("axis"))));
       }},
      {"squeeze(x, axis: ints = None)", "Drops axes of size 1; by default all of them.", squeeze},
      {"flip(x, axis: ints = None)", "Reverses the elements along axes; by default all.", flip},
      {"slice(x, axis: int, start: int, size: int, step: int = 1)",
       "`size` elements along one axis, from `start`.",
       [](FunctionCall& c) {
         return slice(c.operand(0), c.axis(), c.integer("start"), c.integer("size"),
                      c.integer("step"));
       }},
      {"concat(parts: values, axis = 0)"},
      {"concatenate(parts: values, axis = 0) as concat"},
      {"stack(parts: values, axis = 0) as concat", "Joins the parts along a new axis.", stack},
      {"split(x, parts: ints, axis: int = 0) -> list",
       "Into that many equal parts, or at those positions.", split},
      {"pad(x, widths: pairs, value = 0)",
       "`widths` is as NumPy's: for each axis, the counts before and after.", pad},
      {"tile(x, reps: ints)", "Repeats the whole of x along each axis.", tile},
      {"repeat(x, repeats: int, axis: int = None)", "Repeats each element along an axis.", repeat},
      {"tril(x, k: own = 0)", "Each matrix, with zeros above its diagonal k.",
       triangle<SW_COMPARE_LE>},
      {"triu(x, k: own = 0)", "Each matrix, with zeros below its diagonal k.",
       triangle<SW_COMPARE_GE>},
      {"roll(x, shift: ints, axis: ints = None)",
       "Shifts the elements along axes, and those that leave at one end enter at the other. With "
       "no axis, x counts as flat.",
       roll},
      {"diagonal(x, offset: int = 0, axis1: int = 0, axis2: int = 1)",
       "The elements whose index along axis2 is that along axis1 plus `offset`, as the last axis.",
       diagonal},
      {"sliding_windows(x, window: int, axis: int = -1, step: int = 1)",
       "The axis counts the windows, and a new last axis has the elements of each.",
       sliding_windows},
  };
}

}  // namespace samewise::core::array
