#include <algorithm>
#include <limits>
#include <numeric>

#include "ops/expansion.hpp"
#include "ops/vocabulary.hpp"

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

Types check_reshape(const Call& call) {
  const Type& x = call.operands[0];
  const Type result{x.dtype, call.ints("shape")};
  result.check();
  if (result.count() != x.count()) {
    invalid("the shape ", shape_text(result.shape), " has ", result.count(),
            " elements, but x has ", x.count());
  }
  return {result};
}

Types check_transpose(const Call& call) {
  const Type& x = call.operands[0];
  const Ints& permutation = call.ints("permutation");
  Ints axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(permutation, axes)) {
    invalid(list_text(permutation), " is no permutation of the ", x.rank(), " axes of x");
  }
  Type result{x.dtype, {}};
  for (const int64_t axis : permutation) result.shape.push_back(x.shape[axis]);
  return {result};
}

Types check_broadcast(const Call& call) {
  const Type& x = call.operands[0];
  const Ints& shape = call.ints("shape");
  const auto fits = [](int64_t from, int64_t to) { return from == to || from == 1; };
  if (shape.size() < x.shape.size() ||
      !std::equal(x.shape.rbegin(), x.shape.rend(), shape.rbegin(), fits)) {
    invalid(shape_text(x.shape), " does not broadcast to ", shape_text(shape));
  }
  return {{x.dtype, shape}};
}

Types check_slice(const Call& call) {
  const Type& x = call.operands[0];
  const Ints& starts = call.sized("starts", x.rank(), 0);
  const Ints& sizes = call.sized("sizes", x.rank(), 0);
  const Ints& steps = call.sized("steps", x.rank(), -std::numeric_limits<int64_t>::max());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (steps[axis] == 0) invalid("the step of axis ", axis, " is 0");
    if (sizes[axis] == 0 && starts[axis] <= x.shape[axis]) continue;
    const int64_t last = checked_add(starts[axis], checked_mul(sizes[axis] - 1, steps[axis]));
    if (starts[axis] >= x.shape[axis] || last < 0 || last >= x.shape[axis]) {
      invalid("axis ", axis, " has size ", x.shape[axis], ", but the slice runs from ",
              starts[axis], " to ", last);
    }
  }
  return {{x.dtype, sizes}};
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

Types check_gather(const Call& call) {
  const Type& x = call.operands[0];
  const Type& indices = call.operands[1];
  call.need_dtype(1, "indices", {SW_I32, SW_I64});
  const int64_t axis = call.axis();
  const int64_t batch = call.at_least("batch_dims", 0);
  if (batch > axis || batch > indices.rank() ||
      !std::equal(x.shape.begin(), x.shape.begin() + batch, indices.shape.begin())) {
    invalid("\"batch_dims\" is ", batch, ", so x and indices must share that many leading axes, ",
            "all before axis ", axis);
  }
  Ints shape(x.shape.begin(), x.shape.begin() + axis);
  shape.insert(shape.end(), indices.shape.begin() + batch, indices.shape.end());
  shape.insert(shape.end(), x.shape.begin() + axis + 1, x.shape.end());
  if (x.shape[axis] == 0 && call.integer("out_of_range") == SW_INDEX_CLAMP &&
      std::ranges::count(shape, 0) == 0) {
    invalid("axis ", axis, " is empty, so there is nothing to clamp an index to");
  }
  return {{x.dtype, shape}};
}

Types check_scatter(const Call& call) {
  call.need_type(2, "updates", check_gather(call)[0]);
  if (call.integer("reduction") != SW_REDUCE_REPLACE) {
    call.need_dtype(0, "x, when updates are combined,", numbers());
  }
  return {call.operands[0]};
}

Terms expand_stop_gradient(Expansion& e) {
  return {e.add(SW_OP_RESHAPE, {e.operand(0)}, {{"shape", e.operand(0).shape()}})};
}

}  // namespace

OpDefs movement_ops() {
  const AttributeDef shape = ints_attribute("shape", "The result's shape.");
  const AttributeDef batch_dims =
      int_attribute("batch_dims", "How many leading axes x and indices share; at most `axis`.");
  const Choice clamp{"clamp", SW_INDEX_CLAMP};
  return {
      {.op = SW_OP_CONSTANT,
       .name = "constant",
       .signature = "() -> y",
       .meaning = "Elements that are known before the run. A constant is a value, not a node: "
                  "backends meet it as an operand.",
       .operands = {0},
       .dtypes = every_dtype(),
       .check = check_constant},
      {.op = SW_OP_IOTA,
       .name = "iota",
       .signature = "() -> y",
       .meaning = "Each element's index along an axis. In a narrow type, integers wrap, and "
                  "floats round half to even and overflow to infinity.",
       .operands = {0},
       .dtypes = numbers(),
       .attributes = {type_attribute("type", "The result's type.", numbers()), shape,
                      int_attribute("axis", "The axis that counts.")},
       .check = check_iota},
      {.op = SW_OP_RESHAPE,
       .name = "reshape",
       .signature = "(x) -> y",
       .meaning = "The same elements, in row-major order, in another shape.",
       .operands = {1},
       .dtypes = every_dtype(),
       .attributes = {shape},
       .traits = SW_TRAIT_VIEW,
       .check = check_reshape},
      {.op = SW_OP_TRANSPOSE,
       .name = "transpose",
       .signature = "(x) -> y",
       .meaning = "Reorders the axes.",
       .operands = {1},
       .dtypes = every_dtype(),
       .attributes = {ints_attribute("permutation", "Axis i of y is axis permutation[i] of x.")},
       .traits = SW_TRAIT_VIEW,
       .check = check_transpose},
      {.op = SW_OP_BROADCAST,
       .name = "broadcast",
       .signature = "(x) -> y",
       .meaning = "Repeats axes of size 1, and adds leading ones, as NumPy does.",
       .operands = {1},
       .dtypes = every_dtype(),
       .attributes = {shape},
       .traits = SW_TRAIT_VIEW,
       .check = check_broadcast},
      {.op = SW_OP_SLICE,
       .name = "slice",
       .signature = "(x) -> y",
       .meaning = "y[i] = x[starts + i * steps]. Every such index is in range.",
       .operands = {1},
       .dtypes = every_dtype(),
       .attributes = {ints_attribute("starts", "For each axis, the first index."),
                      ints_attribute("sizes", "The result's shape."),
                      ints_attribute("steps", "For each axis, a step of either sign, not 0.")},
       .traits = SW_TRAIT_VIEW,
       .check = check_slice},
      {.op = SW_OP_UPDATE_SLICE,
       .name = "update_slice",
       .signature = "(x, update, starts: i64[rank]) -> y",
       .meaning = "x, with `update` written at `starts`. Each start is clamped so that it fits.",
       .operands = {3},
       .dtypes = every_dtype(),
       .check = check_update_slice},
      {.op = SW_OP_CONCAT,
       .name = "concat",
       .signature = "(x, ...) -> y",
       .meaning = "Joins one or more operands along an axis.",
       .operands = {1, std::numeric_limits<size_t>::max()},
       .dtypes = every_dtype(),
       .attributes = {axis_attribute()},
       .check = check_concat},
      {.op = SW_OP_PAD,
       .name = "pad",
       .signature = "(x, value: scalar) -> y",
       .meaning = "Puts `value` around and between the elements. No count is negative.",
       .operands = {2},
       .dtypes = every_dtype(),
       .attributes = {ints_attribute("low", "For each axis, the count before the first element."),
                      ints_attribute("high", "For each axis, the count after the last."),
                      ints_attribute("interior", "For each axis, the count between two.")},
       .check = check_pad},
      {.op = SW_OP_GATHER,
       .name = "gather",
       .signature = "(x, indices: i32 or i64) -> y",
       .meaning = "y[b, p, i, s] = x[b, p, indices[b, i], s], where b is the batch axes, p the "
                  "other axes before `axis`, and s those after it. A negative index is out of "
                  "range.",
       .operands = {2},
       .dtypes = every_dtype(),
       .attributes = {axis_attribute(), batch_dims,
                      choice_attribute("out_of_range", "Take the nearest element, or give zero.",
                                       {clamp, {"fill", SW_INDEX_FILL}})},
       .check = check_gather},
      {.op = SW_OP_SCATTER,
       .name = "scatter",
       .signature = "(x, indices: i32 or i64, updates) -> y",
       .meaning = "x, with each update put where `gather` would have read it. With replace, the "
                  "last of equal indices wins, in row-major order. Otherwise the element of x "
                  "and its updates are combined as by `reduce`, and x holds numbers; a zero "
                  "that results may have either sign.",
       .operands = {3},
       .dtypes = every_dtype(),
       .attributes = {axis_attribute(), batch_dims,
                      choice_attribute("reduction", "How updates meet the element of x.",
                                       {{"replace", SW_REDUCE_REPLACE},
                                        {"sum", SW_REDUCE_SUM},
                                        {"product", SW_REDUCE_PRODUCT},
                                        {"max", SW_REDUCE_MAX},
                                        {"min", SW_REDUCE_MIN}}),
                      choice_attribute("out_of_range", "Use the nearest index, or drop the update.",
                                       {clamp, {"drop", SW_INDEX_DROP}})},
       .accuracy = SW_ACCURACY_SUM,
       .check = check_scatter},
      {.op = SW_OP_STOP_GRADIENT,
       .name = "stop_gradient",
       .signature = "(x) -> y",
       .meaning = "x. No gradient passes back through it.",
       .operands = {1},
       .dtypes = every_dtype(),
       .check = same_type,
       .decompose = expand_stop_gradient},
  };
}

}  // namespace samewise::core
