// Ops that core can do by changing strides.
#include <algorithm>
#include <limits>

#include "ops/family.hpp"

namespace samewise::core {
namespace {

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

// Splits each run of axes that is contiguous in itself into the new axes that it spans.
std::optional<StridedLayout> reshape_layout(const Node& node, const StridedLayout& x) {
  const Ints& from = node.shape(0);
  const Ints& to = node.results[0]->type.shape;
  StridedLayout y{x.offset, Ints(to.size(), 1)};
  auto axis = std::ssize(from);
  int64_t left = 1;  // Elements of the current run that no new axis has taken yet.
  int64_t step = 1;
  for (size_t out = to.size(); out-- > 0;) {
    while (left % to[out] != 0) {
      if (from[--axis] == 1) continue;
      if (left == 1) step = x.strides[axis];
      if (x.strides[axis] != step * left) return std::nullopt;
      left *= from[axis];
    }
    y.strides[out] = step;
    step *= to[out];
    left /= to[out];
  }
  return y;
}

void reshape_gradient(Backward& b) { b.give(0, reshape(b.seed(), b.operand(0).shape())); }

// The dimension stays outermost in an axis that has as many elements before it.
AxisFlow reshape_axes(const AxisQuery& q) {
  const Ints& y = q.ints("shape");
  const int64_t before = sw_element_count(q.node.shape(0).data(), q.axis);
  for (int64_t axis = 0; axis < std::ssize(y); ++axis) {
    if (sw_element_count(y.data(), axis) == before && y[axis] % q.length == 0) {
      return q.first_to(axis, "shape");
    }
  }
  return {};
}

Types check_transpose(const Call& call) {
  const Type& x = call.operands[0];
  const Ints& permutation = call.ints("permutation");
  if (!std::ranges::is_permutation(permutation, axes_from(0, x.rank()))) {
    invalid(list_text(permutation), " is no permutation of the ", x.rank(), " axes of x");
  }
  Type result{x.dtype, {}};
  for (const int64_t axis : permutation) result.shape.push_back(x.shape[axis]);
  return {result};
}

std::optional<StridedLayout> transpose_layout(const Node& node, const StridedLayout& x) {
  StridedLayout y{x.offset};
  for (const int64_t axis : node.attrs.ints("permutation")) y.strides.push_back(x.strides[axis]);
  return y;
}

void transpose_gradient(Backward& b) {
  const Ints& permutation = b.ints("permutation");
  Ints inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  b.give(0, transpose(b.seed(), inverse));
}

AxisFlow transpose_axes(const AxisQuery& q) {
  const Ints& permutation = q.ints("permutation");
  return q.first_to(std::ranges::find(permutation, q.axis) - permutation.begin());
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

int64_t added_axes(const Node& broadcast) {
  return broadcast.results[0]->rank - broadcast.operands[0]->rank;
}

std::optional<StridedLayout> broadcast_layout(const Node& node, const StridedLayout& x) {
  StridedLayout y{x.offset, Ints(added_axes(node), 0)};
  for (size_t axis = 0; axis < x.strides.size(); ++axis) {
    y.strides.push_back(node.shape(0)[axis] == 1 ? 0 : x.strides[axis]);
  }
  return y;
}

void broadcast_gradient(Backward& b) {
  const Ints& from = b.operand(0).shape();
  const Ints& to = b.ints("shape");
  const int64_t added = std::ssize(to) - std::ssize(from);
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    if (to[axis] != (axis < added ? 1 : from[axis - added])) axes.push_back(axis);
  }
  const Term g = b.seed();
  b.give(0, reshape(axes.empty() ? g : reduce(g.widened(), SW_REDUCE_SUM, axes), from));
}

AxisFlow broadcast_axes(const AxisQuery& q) {
  return q.first_to(q.axis + added_axes(q.node), "shape");
}

AxisFlow broadcast_result_axes(const AxisQuery& q) {
  const int64_t axis = q.axis - added_axes(q.node);
  const bool repeats = axis < 0 || q.node.shape(0)[axis] == 1;
  return {{repeats ? int64_t{SW_NO_AXIS} : axis}, {q.axis}, SW_AXIS_KEPT, "shape"};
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

std::optional<StridedLayout> slice_layout(const Node& node, const StridedLayout& x) {
  StridedLayout y = x;
  for (size_t axis = 0; axis < x.strides.size(); ++axis) {
    y.offset += node.attrs.ints("starts")[axis] * x.strides[axis];
    y.strides[axis] *= node.results[0]->shape[axis] > 1 ? node.attrs.ints("steps")[axis] : 0;
  }
  return y;
}

void slice_gradient(Backward& b) {
  Term g = b.seed();
  if (g.type().count() == 0) return;
  const Ints& shape = b.operand(0).shape();
  Ints low = b.ints("starts");
  Ints high(shape.size());
  Ints interior(shape.size());
  for (int64_t axis = 0; axis < g.rank(); ++axis) {
    const int64_t size = g.shape()[axis];
    const int64_t step = size > 1 ? b.ints("steps")[axis] : 1;
    if (step < 0) {
      g = slice(g, axis, size - 1, size, -1);
      low[axis] += (size - 1) * step;
    }
    interior[axis] = std::abs(step) - 1;
    high[axis] = shape[axis] - low[axis] - (size - 1) * std::abs(step) - 1;
  }
  if (g.shape() == shape) return b.give(0, g);
  b.give(0, b.add(SW_OP_PAD, {g, b.literal({g.dtype(), {}}, {0})},
                  {{"low", low}, {"high", high}, {"interior", interior}}));
}

AxisFlow slice_axes(const AxisQuery& q) {
  return only_if(q.ints("sizes")[q.axis] == q.node.shape(0)[q.axis] && q.ints("steps")[q.axis] == 1,
                 q.first_to(q.axis, "sizes"));
}

}  // namespace

std::optional<StridedLayout> view_layout(const Node& view, const StridedLayout& from) {
  const Type& type = view.results[0]->type;
  if (type.count() == 0) return StridedLayout::dense(type.shape);
  std::optional<StridedLayout> to = view.def->kind.view(view, from);
  // Backends that ask for dense tensors get the usual strides on axes of size 1 too.
  if (to && is_dense(type.shape, to->strides)) to->strides = dense_strides(type.shape);
  return to;
}

OpDefs view_ops() {
  return {
      {.id = {SW_OP_RESHAPE, "reshape", Since{1}},
       .signature = unary(),
       .meaning = "The same elements, in row-major order, in another shape.",
       .dtypes = every_dtype(),
       .attributes = {shape_attribute()},
       .accuracy = exact,
       .check = check_reshape,
       .kind = Kind{.view = reshape_layout},
       .gradient = reshape_gradient,
       .axes = reshape_axes},
      {.id = {SW_OP_TRANSPOSE, "transpose", Since{1}},
       .signature = unary(),
       .meaning = "Reorders the axes.",
       .dtypes = every_dtype(),
       .attributes = {ints_attribute("permutation", "Axis i of y is axis permutation[i] of x.")},
       .accuracy = exact,
       .check = check_transpose,
       .kind = Kind{.view = transpose_layout},
       .gradient = transpose_gradient,
       .axes = transpose_axes},
      {.id = {SW_OP_BROADCAST, "broadcast", Since{1}},
       .signature = unary(),
       .meaning = "Repeats axes of size 1, and adds leading ones, as NumPy does.",
       .dtypes = every_dtype(),
       .attributes = {shape_attribute()},
       .accuracy = exact,
       .check = check_broadcast,
       .kind = Kind{.view = broadcast_layout},
       .gradient = broadcast_gradient,
       .axes = Axes{broadcast_axes, broadcast_result_axes}},
      {.id = {SW_OP_SLICE, "slice", Since{1}},
       .signature = unary(),
       .meaning = "y[i] = x[starts + i * steps]. Every such index is in range.",
       .dtypes = every_dtype(),
       .attributes = {ints_attribute("starts", "For each axis, the first index."),
                      ints_attribute("sizes", "The result's shape."),
                      ints_attribute("steps", "For each axis, a step of either sign, not 0.")},
       .accuracy = exact,
       .check = check_slice,
       .kind = Kind{.view = slice_layout},
       .gradient = slice_gradient,
       .axes = slice_axes,
       .cost = {.reads_only_its_result = true}},
  };
}

}  // namespace samewise::core
