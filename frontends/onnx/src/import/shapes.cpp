// Ops that make tensors from shapes, read shapes, or change nothing but the shape.
#include <cmath>

#include "import/families.hpp"
#include "trace/shape_arithmetic.hpp"

namespace samewise::onnx {
namespace {

Value constant_of(Call& call, const Weight& weight) {
  if (weight.dtype == 0) unsupported("the type {} is not supported", weight.foreign_type);
  return call.graph().constant(weight.constant);
}

Values lower_constant(Call& call) {
  for (const char* name : {"value", "sparse_value"}) {
    if (call.has(name)) return {constant_of(call, std::get<Weight>(call.attribute(name)))};
  }
  if (call.has("value_ints")) return {integer_list(call.graph(), call.ints("value_ints"))};
  if (call.has("value_int")) return {integer_in(call.graph(), call.integer("value_int"))};
  if (call.has("value_float")) return {full(call.graph(), SW_F32, {}, call.real("value_float"))};
  if (!call.has("value_floats")) unsupported("only constants of numbers are supported");
  return {call.graph().constant(vector_of(SW_F32, call.reals("value_floats")))};
}

Values lower_constant_of_shape(Call& call) {
  const Shape shape = integers_of(call.known(0));
  if (!call.has("value")) return {full(call.graph(), SW_F32, shape, 0)};
  const Value value = constant_of(call, std::get<Weight>(call.attribute("value")));
  return {broadcast(reshape(value, {}), shape)};
}

// For Shape and Size, whose shape arithmetic always has an answer.
Value lower_from_shape(Call& call) {
  const Literal type{call.operand(0).dtype(), call.operand(0).shape()};
  return call.graph().constant(find_shape_op(call.node())(call, std::array{&type})->tensor());
}

int64_t range_length(Call& call) {
  if (call.known_real(2) == 0) invalid("the step is 0");
  if (is_integer(call.operand(0).dtype())) {
    return count_steps(call.known_integer(0), call.known_integer(1), call.known_integer(2));
  }
  // As ONNX's shape inference does, the span is rounded to f32 unless the type is f64.
  const sw_dtype precision = call.operand(0).dtype() == SW_F64 ? SW_F64 : SW_F32;
  const double span = Tensor::from_doubles(precision, {}, {call.known_real(1) - call.known_real(0)})
                          .to_doubles()[0];
  const double length = std::ceil(span / call.known_real(2));
  if (!(length < 0x1p62)) invalid("the range would have {} elements", length);
  return static_cast<int64_t>(std::max(length, 0.0));
}

Values lower_range(Call& call) {
  call.ignore("stash_type");  // 16-bit types are computed in f32.
  const Value start = widened(reshape(call.operand(0), {}));
  const Value step = widened(reshape(call.operand(2), {}));
  const Value counts = iota(call.graph(), start.dtype(), {range_length(call)}, 0);
  if (is_integer(start.dtype()) && call.known_integer(2) == 1) {
    return {call.known_integer(0) == 0 ? counts : counts + start};
  }
  return {cast(counts * step + start, call.operand(0).dtype())};
}

Values lower_reshape(Call& call) {
  const Value x = call.operand(0);
  const Shape asked = integers_of(call.known(1));
  const bool keeps_zeros = call.flag("allowzero");
  Shape shape = asked;
  for (int64_t axis = 0; axis < std::ssize(shape) && !keeps_zeros; ++axis) {
    if (shape[axis] != 0) continue;
    if (axis >= x.rank()) {
      invalid("{} copies axis {}, which {} lacks", list_text(asked), axis, list_text(x.shape()));
    }
    shape[axis] = x.shape()[axis];
  }
  return {reshape(x, shape)};
}

Values lower_flatten(Call& call) {
  const Value x = call.operand(0);
  const int64_t axis = call.integer("axis");
  return {as_matrix(x, axis == x.rank() ? axis : resolve_axis(axis, x.rank()))};
}

Values lower_squeeze(Call& call) {
  const std::optional<Ints> axes = call.list("axes", 1);
  return {axes ? squeeze(call.operand(0), *axes) : squeeze(call.operand(0))};
}

Values lower_unsqueeze(Call& call) {
  return {expand_dims(call.operand(0), call.list("axes", 1).value_or(Ints()))};
}

Values lower_expand(Call& call) {
  const Value x = call.operand(0);
  return {broadcast(x, broadcast_shapes(x.shape(), integers_of(call.known(1))))};
}

}  // namespace

Lowerings shape_lowerings() {
  return {
      {"Constant", lower_constant},
      {"ConstantOfShape", lower_constant_of_shape, {0}},
      {.op_type = "Shape", .lower = lower_from_shape, .first_unread = 0},
      {.op_type = "Size", .lower = lower_from_shape, .first_unread = 0},
      {"Range", lower_range, {0, 1, 2}},
      {"Identity", [](Call& c) { return c.operand(0); }},
      {"Reshape", lower_reshape, {1}},
      {"Flatten", lower_flatten},
      {"Squeeze", lower_squeeze, {1}},
      {"Unsqueeze", lower_unsqueeze, {1}},
      {"Expand", lower_expand, {1}},
  };
}

}  // namespace samewise::onnx
