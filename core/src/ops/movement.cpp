// Ops that make or move elements, and that are no views.
#include <algorithm>

#include "ops/family.hpp"

namespace samewise::core {
namespace {

Types check_constant(const Call&) { invalid("a constant is added with sw_graph_add_constant"); }

Types check_iota(const Call& call) {
  const Type result{call.dtype("type"), call.ints("shape")};
  const int64_t axis = call.integer("axis");
  if (axis < 0 || axis >= result.rank()) {
    invalid("\"axis\" is ", axis, ", but the shape has rank ", result.rank());
  }
  return {result};
}

Types check_update_slice(const Call& call) {
  const Type& x = call.operands[0];
  const Type& update = call.operands[1];
  call.need_dtype(1, "update", {x.dtype});
  if (!std::ranges::equal(update.shape, x.shape, std::less_equal{})) {
    invalid("the update must have the rank of x, and fit inside it");
  }
  call.need_type(2, "starts", {SW_I64, {x.rank()}});
  return {x};
}

void update_slice_gradient(Backward& b) {
  const Term update = b.operand(1);
  const Term starts = b.operand(2);
  Term g = b.seed();
  if (b.wants(0)) b.give(0, b.add(SW_OP_UPDATE_SLICE, {g, update.filled(0), starts}));
  if (!b.wants(1)) return;
  for (int64_t axis = 0; axis < g.rank(); ++axis) {
    const Ints size = {update.shape()[axis]};
    const auto room = static_cast<double>(g.shape()[axis] - size[0]);
    if (room == 0) continue;
    const Term asked = slice(starts, 0, axis, 1);
    const Term start = b.add(SW_OP_CLIP, {asked, asked.filled(0), asked.filled(room)});
    g = gather(g, axis, broadcast(start, size) + b.iota(size, 0));
  }
  b.give(1, g);
}

Types check_concat(const Call& call) {
  const int64_t axis = call.axis();
  Type result = same_type(call)[0];
  int64_t total = 0;
  for (const Type& operand : call.operands) {
    if (operand.rank() == result.rank()) result.shape[axis] = operand.shape[axis];
    if (operand != result) invalid("the shapes differ in more than axis ", axis);
    total = checked_add(total, operand.shape[axis]);
  }
  result.shape[axis] = total;
  return {result};
}

void concat_gradient(Backward& b) {
  const int64_t axis = b.integer("axis");
  int64_t start = 0;
  for (size_t i = 0; i < b.operand_count(); ++i) {
    const int64_t size = b.operand(i).shape()[axis];
    if (b.wants(i)) b.give(i, slice(b.seed(), axis, start, size));
    start += size;
  }
}

Types check_pad(const Call& call) {
  Type result = call.operands[0];
  call.need_type(1, "value", {result.dtype, {}});
  const Ints& low = call.sized("low", result.rank(), 0);
  const Ints& high = call.sized("high", result.rank(), 0);
  const Ints& interior = call.sized("interior", result.rank(), 0);
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    int64_t& size = result.shape[axis];
    const int64_t gaps = checked_mul(std::max<int64_t>(size - 1, 0), interior[axis]);
    size = checked_add(checked_add(size, gaps), checked_add(low[axis], high[axis]));
  }
  return {result};
}

void pad_gradient(Backward& b) {
  const Ints& shape = b.operand(0).shape();
  if (b.wants(0)) {
    Ints steps(shape.size());
    for (size_t i = 0; i < shape.size(); ++i)
      steps[i] = shape[i] > 1 ? b.ints("interior")[i] + 1 : 1;
    b.give(0, b.add(SW_OP_SLICE, {b.seed()},
                    {{"starts", b.ints("low")}, {"sizes", shape}, {"steps", steps}}));
  }
  if (b.wants(1)) {
    const Term is_padding =
        b.add(SW_OP_PAD, {b.filled({SW_BOOL, shape}, 0), b.literal({SW_BOOL, {}}, {1})}, b.list);
    const Term g = only_where(is_padding, b.seed().widened());
    b.give(1, reduce(g, SW_REDUCE_SUM, axes_from(0, g.rank())));
  }
}

AxisFlow pad_axes(const AxisQuery& q) {
  const auto is_zero = [&](const char* name) { return q.ints(name)[q.axis] == 0; };
  return only_if(is_zero("low") && is_zero("high") && is_zero("interior"), q.first_to(q.axis));
}

Terms expand_stop_gradient(Expansion& e) {
  return {e.add(SW_OP_RESHAPE, {e.operand(0)}, {{"shape", e.operand(0).shape()}})};
}

}  // namespace

OpDefs movement_ops() {
  return {
      {.id = {SW_OP_CONSTANT, "constant", Since{1}},
       .signature = {"() -> y", 0},
       .meaning = "Elements that are known before the run. A constant is a value, not a node: "
                  "backends meet it as an operand.",
       .dtypes = every_dtype(),
       .accuracy = exact,
       .check = check_constant,
       .kind = primitive,
       .gradient = no_gradient,
       .axes = no_axis_passes},
      {.id = {SW_OP_IOTA, "iota", Since{1}},
       .signature = {"() -> y", 0},
       .meaning = "Each element's index along an axis. In a narrow type, integers wrap, and "
                  "floats round half to even and overflow to infinity.",
       .dtypes = numbers(),
       .attributes = {type_attribute("type", "The result's type.", numbers()), shape_attribute(),
                      int_attribute("axis", "The axis that counts.")},
       .accuracy = exact,
       .check = check_iota,
       .kind = primitive,
       .gradient = no_gradient,
       .axes = no_axis_passes},
      {.id = {SW_OP_UPDATE_SLICE, "update_slice", Since{1}},
       .signature = {"(x, update, starts: i64[rank]) -> y", 3},
       .meaning = "x, with `update` written at `starts`. Each start is clamped so that it fits.",
       .dtypes = every_dtype(),
       .accuracy = exact,
       .check = check_update_slice,
       .kind = primitive,
       .gradient = update_slice_gradient,
       .axes = no_axis_passes},
      {.id = {SW_OP_CONCAT, "concat", Since{1}},
       .signature = {"(x, ...) -> y", 1, Signature::any_number},
       .meaning = "Joins one or more operands along an axis.",
       .dtypes = every_dtype(),
       .attributes = {axis_attribute()},
       .accuracy = exact,
       .check = check_concat,
       .kind = primitive,
       .gradient = concat_gradient,
       .axes = all_but_own_axis},
      {.id = {SW_OP_PAD, "pad", Since{1}},
       .signature = {"(x, value: scalar) -> y", 2},
       .meaning = "Puts `value` around and between the elements. No count is negative.",
       .dtypes = every_dtype(),
       .attributes = {ints_attribute("low", "For each axis, the count before the first element."),
                      ints_attribute("high", "For each axis, the count after the last."),
                      ints_attribute("interior", "For each axis, the count between two.")},
       .accuracy = exact,
       .check = check_pad,
       .kind = primitive,
       .gradient = pad_gradient,
       .axes = pad_axes},
      {.id = {SW_OP_STOP_GRADIENT, "stop_gradient", Since{1}},
       .signature = unary(),
       .meaning = "x. No gradient passes back through it.",
       .dtypes = every_dtype(),
       .accuracy = exact,
       .check = same_type,
       .kind = composite(expand_stop_gradient),
       .gradient = Gradient{.is_blocked = true},
       .axes = Axes{same_axis, same_axis}},
  };
}

}  // namespace samewise::core
