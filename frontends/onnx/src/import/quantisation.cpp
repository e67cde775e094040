// Quantising and dequantising, by tensor, by axis or by block.
#include "import/families.hpp"

namespace samewise::onnx {
namespace {

// A scale or a zero point, with one element for each of x.
Value spread_parameter(Call& call, const Value& parameter) {
  const Shape shape = call.operand(0).shape();
  const int64_t given_axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  if (element_count(parameter.shape()) == 1) return broadcast(reshape(parameter, {}), shape);
  const int64_t axis = resolve_axis(given_axis, std::ssize(shape));
  if (block <= 0) return along_axis(parameter, axis, shape);
  Shape blocks = shape;
  blocks[axis] = count_steps(0, shape[axis], block);
  if (parameter.shape() != blocks) {
    invalid("blocks of {} need parameters of shape {}, not {}", block, list_text(blocks),
            list_text(parameter.shape()));
  }
  return gather(parameter, iota(call.graph(), SW_I64, {shape[axis]}, 0) / block, axis);
}

Value spread_zero_point(Call& call, sw_dtype dtype) {
  return call.has(2) ? spread_parameter(call, call.operand(2))
                     : full(call.graph(), dtype, call.operand(0).shape(), 0);
}

// These attributes say 0 for "as the operands imply".
sw_dtype dtype_or(Call& call, std::string_view name, sw_dtype implied) {
  return call.flag(name) ? call.dtype(name) : implied;
}

Values lower_quantize(Call& call) {
  const sw_dtype precision = dtype_or(call, "precision", call.operand(1).dtype());
  const Value scale = spread_parameter(call, cast(call.operand(1), precision));
  const Value zero = spread_zero_point(call, dtype_or(call, "output_dtype", SW_U8));
  if (is_integer(zero.dtype())) call.ignore("saturate");
  return {apply(SW_OP_QUANTIZE, {cast(call.operand(0), precision), scale, zero},
                {{"rounding", SW_ROUND_HALF_TO_EVEN}})};
}

Values lower_dequantize(Call& call) {
  const Value q = call.operand(0);
  const Value scale =
      cast(call.operand(1), dtype_or(call, "output_dtype", call.operand(1).dtype()));
  return {apply(SW_OP_DEQUANTIZE,
                {q, spread_parameter(call, scale), spread_zero_point(call, q.dtype())})};
}

}  // namespace

Lowerings quantisation_lowerings() {
  return {{"QuantizeLinear", lower_quantize}, {"DequantizeLinear", lower_dequantize}};
}

}  // namespace samewise::onnx
