// Random numbers, and Dropout. A node with a seed draws the same numbers in each run.
#include <bit>

#include "import/families.hpp"
#include "import/lookup.hpp"

namespace samewise::onnx {
namespace {

Value key_of(Call& call) {
  if (!call.has("seed")) return call.random_key();
  const auto* whole = std::get_if<int64_t>(&call.attribute("seed"));
  const uint64_t seed = whole != nullptr ? *whole : std::bit_cast<uint64_t>(call.real("seed"));
  const std::vector<uint32_t> key = {static_cast<uint32_t>(seed),
                                     static_cast<uint32_t>(seed >> 32)};
  return call.graph().constant(Tensor::of({2}, key));
}

// The elements use up the counter's low half, and each iteration of a loop has its own high half.
Value counter_of(const Call& call) {
  const size_t iteration = call.node().inputs.size();
  if (call.is_known(iteration) && call.known_integer(iteration) == 0) {
    return full(call.graph(), SW_U32, {4}, 0);
  }
  const Value wide = reshape(cast(call.operand(iteration), SW_U64), {1});
  const Value low = full(call.graph(), SW_U32, {2}, 0);
  return concat({low, cast(wide, SW_U32), cast(shift_right(wide, 32), SW_U32)});
}

Value draw(Call& call, sw_op op, sw_dtype dtype, const Shape& shape) {
  return apply(op, {key_of(call), counter_of(call)},
               {{"type", dtype}, {"shape", shape}, {"offset", 0}});
}

// Of the result: as the attributes say, or else as the operand has them.
sw_dtype drawn_type(Call& call) {
  return call.has("dtype") ? call.dtype("dtype") : call.operand(0).dtype();
}
Shape drawn_shape(Call& call) { return call.has(0) ? call.operand(0).shape() : call.ints("shape"); }

Values lower_random_uniform(Call& call) {
  const sw_dtype dtype = drawn_type(call);
  const double low = call.real("low");
  const Value unit = widened(draw(call, SW_OP_UNIFORM, dtype, drawn_shape(call)));
  const Value y = cast(unit * (call.real("high") - low) + low, dtype);
  // Rounding may reach the upper end, which is not part of the range.
  return {select(equal(y, call.real("high")), low, y)};
}

Values lower_random_normal(Call& call) {
  const sw_dtype dtype = drawn_type(call);
  const Value unit = draw(call, SW_OP_NORMAL, dtype == SW_F64 ? SW_F64 : SW_F32, drawn_shape(call));
  return {cast(unit * call.real("scale") + call.real("mean"), dtype)};
}

Values lower_bernoulli(Call& call) {
  const Value p = widened(call.operand(0));
  return {cast(draw(call, SW_OP_UNIFORM, p.dtype(), p.shape()) < p, drawn_type(call))};
}

// Inverse CDF: a class is the count of the running sums that a uniform number has reached.
Values lower_multinomial(Call& call) {
  const Value logits = widened(with_rank(call.operand(0), 2, "the input"));
  const int64_t classes = size_of(logits, 1);
  if (classes == 0) invalid("there are no classes");
  const Value sums = cumsum(softmax(logits), 1);
  const Shape shape = {size_of(logits, 0), call.integer("sample_size")};
  const Value at = draw(call, SW_OP_UNIFORM, sums.dtype(), shape) * slice(sums, 1, classes - 1, 1);
  const Value starts = pad(slice(sums, 1, 0, classes - 1), {0, 1}, {0, 0});
  return {cast(last_at_most(starts, at), call.dtype("dtype"))};
}

Values lower_dropout(Call& call) {
  call.ignore("ratio");
  call.ignore("seed");
  const Value x = call.operand(0);
  const bool is_training =
      call.has("is_test") ? !call.flag("is_test") : call.has(2) && call.known_real(2) != 0;
  const sw_dtype mask_type = call.version() < 10 ? x.dtype() : sw_dtype{SW_BOOL};
  if (!is_training) {
    if (!call.wants(1)) return {x};
    return {x, full(call.graph(), mask_type, x.shape(), 1)};
  }
  const sw_dtype dtype = x.dtype() == SW_F64 ? SW_F64 : SW_F32;
  const Value ratio = call.has(1) ? cast(as_scalar(call.operand(1), "the ratio"), dtype)
                                  : full(call.graph(), dtype, {}, call.real("ratio", 0.5));
  const Value is_kept = draw(call, SW_OP_UNIFORM, dtype, x.shape()) >= ratio;
  return {cast(select(is_kept, cast(x, dtype) / (1 - ratio), 0), x.dtype()),
          cast(is_kept, mask_type)};
}

}  // namespace

Lowerings random_lowerings() {
  Lowerings rows = {
      {"RandomUniform", lower_random_uniform},
      {.op_type = "RandomUniformLike", .lower = lower_random_uniform, .first_unread = 0},
      {"RandomNormal", lower_random_normal},
      {.op_type = "RandomNormalLike", .lower = lower_random_normal, .first_unread = 0},
      {"Bernoulli", lower_bernoulli},
      {"Multinomial", lower_multinomial},
      {"Dropout", lower_dropout, {2}},
  };
  for (Lowering& row : rows) row.is_random = true;
  return rows;
}

}  // namespace samewise::onnx
