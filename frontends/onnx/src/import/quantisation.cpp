// Quantising and dequantising, by tensor, by axis or by block, and products of quantised tensors.
#include "import/families.hpp"
#include "import/packed_weights.hpp"
#include "import/packing.hpp"
#include "import/products.hpp"
#include "import/quantised.hpp"
#include "import/sliding.hpp"

namespace samewise::onnx {
namespace {

Value quantise(const Value& x, const Value& scale, const Value& zero) {
  return quantize(x, broadcast(scale, x.shape()), broadcast(zero, x.shape()),
                  SW_ROUND_HALF_TO_EVEN);
}

// The axis has one parameter for each block.
Value for_blocks(const Value& parameter, Shape shape, int64_t axis, int64_t block) {
  shape[axis] = count_steps(0, shape[axis], block);
  if (parameter.shape() != shape) {
    invalid("blocks of {} need parameters of shape {}, not {}", block, list_text(shape),
            list_text(parameter.shape()));
  }
  return parameter;
}

Value spread_blocks(const Value& parameter, const Shape& shape, int64_t axis, int64_t block) {
  return gather(for_blocks(parameter, shape, axis, block),
                positions(parameter.graph(), shape[axis]) / block, axis);
}

// A scale or a zero point, with one element for each of x.
Value spread_parameter(Call& call, const Value& x, const Value& parameter) {
  const int64_t given_axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  if (element_count(parameter.shape()) == 1) return broadcast(reshape(parameter, {}), x.shape());
  const int64_t axis = resolve_axis(given_axis, x.rank());
  return block <= 0 ? along_axis(parameter, axis, x.shape())
                    : spread_blocks(parameter, x.shape(), axis, block);
}

// These attributes say 0 for "as the operands imply".
sw_dtype dtype_or(Call& call, std::string_view name, sw_dtype implied) {
  return call.flag(name) ? call.dtype(name) : implied;
}

Values lower_quantize(Call& call) {
  const sw_dtype of_scale = call.operand(1).dtype();
  const sw_dtype precision =
      dtype_or(call, "precision", is_float(of_scale) ? of_scale : sw_dtype{SW_F64});
  const Value x = cast(call.operand(0), precision);
  const Value scale = spread_parameter(call, x, cast(call.operand(1), precision));
  const sw_dtype usual = dtype_or(call, "output_dtype", SW_U8);
  const Value zero = call.has(2) ? spread_parameter(call, x, call.operand(2))
                                 : full(call.graph(), usual, x.shape(), 0);
  if (call.integer("saturate", 1) != 0 || is_integer(zero.dtype())) {
    return {quantise(x, scale, zero)};
  }
  const Value quotient = widened(x / scale);
  return {cast(quotient + cast(zero, quotient.dtype()), zero.dtype())};
}

// What `dequantize` computes, in steps that core folds: it does not write out spread parameters, so
// the op itself would be computed in every run.
Value dequantised_weight(Call& call, const Value& q, const Value& scale) {
  const Value factor = widened(scale);
  const Value zero = call.has(2) ? cast(unpacked_operand(call, 2), factor.dtype()) : Value();
  const int64_t block = call.integer("block_size", 0);
  const auto real = [&](const Value& codes, const auto& spread) {
    const Value x = cast(codes, factor.dtype());
    return cast((zero ? x - spread(zero) : x) * spread(factor), scale.dtype());
  };
  if (block <= 0 || element_count(scale.shape()) <= 1) {
    return real(q, [&](const Value& parameter) { return spread_parameter(call, q, parameter); });
  }
  const int64_t axis = resolve_axis(call.integer("axis", 1), q.rank());
  const int64_t size = size_of(q, axis);
  Shape split = for_blocks(scale, q.shape(), axis, block).shape();
  split.insert(split.begin() + axis + 1, std::min(block, size));
  const Value whole_blocks = fit_axis(q, axis, split[axis] * split[axis + 1]);
  const Value y = real(reshape(whole_blocks, split), [&](const Value& parameter) {
    return expand_dims(for_blocks(parameter, q.shape(), axis, block), axis + 1);
  });
  return fit_axis(reshape(y, whole_blocks.shape()), axis, size);
}

Value dequantised(Call& call) {
  const Value q = unpacked_operand(call, 0);
  const Value scale =
      cast(call.operand(1), dtype_or(call, "output_dtype", call.operand(1).dtype()));
  if (call.packed(0) != nullptr) return dequantised_weight(call, q, scale);
  const Value zero = call.has(2) ? spread_parameter(call, q, call.operand(2))
                                 : full(call.graph(), q.dtype(), q.shape(), 0);
  return apply(SW_OP_DEQUANTIZE, {q, spread_parameter(call, q, scale), zero});
}

Values lower_dequantize(Call& call) {
  const Value y = dequantised(call);
  note_dequantised(call, y);
  return {y};
}

Values lower_dynamic_quantize(Call& call) {
  const Quantised y = Quantised::dynamic(call.operand(0));
  return {y.q, y.scale, y.zero};
}

Values lower_qlinear_matmul(Call& call) {
  Quantised a = Quantised::of(call, 0);
  const Quantised b = Quantised::of(call, 3);
  if (is_integer(a.q.dtype()) && is_integer(b.q.dtype())) {
    return {requantised(call, product_sums(a, b), product_unit(a, b), 6)};
  }
  a.scale = by_row(a.scale);
  a.zero = by_row(a.zero);
  return {quantised_as(call, matmul(a.real(), b.real()), 6, a.q.dtype())};
}

Values lower_qlinear_conv(Call& call) {
  const Quantised x = Quantised::of(call, 0);
  const Quantised w = Quantised::of(call, 3);
  const bool is_channels_last = call.flag("channels_last");  // In ONNX Runtime's form alone.
  Value sums =
      convolve_integers(call, is_channels_last ? moveaxis(x.q, -1, 1) : x.q, x.zero, w.q, w.zero);
  if (call.has(8)) sums = sums + along_axis(call.operand(8), 1, sums.shape());
  Value unit = as_scalar(x.scale, "x_scale") * w.scale;
  if (unit.rank() > 0) {
    unit = along_axis(unit, 0, joined({size_of(sums, 1)}, Shape(sums.rank() - 2, 1)));
  }
  const Value y = requantised(call, sums, unit, 6);
  return {is_channels_last ? moveaxis(y, 1, -1) : y};
}

}  // namespace

Quantised Quantised::of(const Call& call, size_t q, size_t scale, size_t zero) {
  const Value data = call.operand(q);
  return {data, widened(scalar_if_single(call.operand(scale))),
          zero_point_for(data, call.optional_operand(zero))};
}

Quantised Quantised::dynamic(const Value& x, const Value& lows, const Value& highs) {
  const Value low = minimum(min(lows), 0);
  const Value high = maximum(max(highs), 0);
  const Value scale = select(equal(low, high), 1, (high - low) / 255);
  const Value zero = quantise(-low, scale, full(x.graph(), SW_U8, {}, 0));
  return {quantise(x, scale, zero), scale, zero};
}

Value Quantised::real() const {
  return apply(SW_OP_DEQUANTIZE, {q, broadcast(scale, q.shape()), broadcast(zero, q.shape())});
}

Value quantised_as(const Call& call, const Value& x, size_t scale, sw_dtype usual) {
  const Value zero =
      call.has(scale + 1) ? by_row(call.operand(scale + 1)) : full(call.graph(), usual, {}, 0);
  return quantise(x, cast(by_row(call.operand(scale)), x.dtype()), zero);
}

Value requantised(const Call& call, const Value& sums, const Value& unit, size_t scale) {
  // One multiplier, as integer kernels have, so that the same sums are ties.
  const Value multiplier = unit / cast(by_row(call.operand(scale)), unit.dtype());
  return quantise(cast(sums, unit.dtype()) * broadcast(multiplier, sums.shape()),
                  full(call.graph(), unit.dtype(), {}, 1), by_row(call.operand(scale + 1)));
}

Value product_sums(const Quantised& a, const Quantised& b) {
  return integer_matmul(a.q, a.zero, b.q, b.zero);
}

Value product_unit(const Quantised& a, const Quantised& b) {
  // A product with a vector has no axis of columns.
  return (b.q.rank() == 1 ? a.scale : by_row(a.scale)) * b.scale;
}

Value gather_packed_blocks(Call& call) {
  call.ignore("bits");  // The type implies it.
  const Value data = unpacked_operand(call, 0);
  const int64_t gathered = resolve_axis(call.integer("gather_axis", 0), data.rank());
  const int64_t blocked = resolve_axis(call.integer("quantize_axis", 1), data.rank());
  const int64_t block = call.positive_integer("block_size", 128);
  const Value indices = call.checked_indices(call.operand(1), size_of(data, gathered));
  const Value q = gather(data, indices, gathered);
  Shape blocks = data.shape();
  blocks[blocked] = count_steps(0, blocks[blocked], block);
  const auto spread = [&](const Value& parameter) {
    with_shape(parameter, blocks, "each parameter");
    if (gathered == blocked) return gather(parameter, indices / block, gathered);
    const int64_t axis = blocked < gathered ? blocked : blocked + indices.rank() - 1;
    return spread_blocks(gather(parameter, indices, gathered), q.shape(), axis, block);
  };
  const Value zero =
      call.has(3) ? spread(unpacked_operand(call, 3)) : full(call.graph(), q.dtype(), q.shape(), 0);
  return apply(SW_OP_DEQUANTIZE, {q, spread(call.operand(2)), zero});
}

Lowerings quantisation_lowerings() {
  return {
      {"QuantizeLinear", lower_quantize},
      {"DequantizeLinear", lower_dequantize},
      {"DynamicQuantizeLinear", lower_dynamic_quantize},
      {"QLinearMatMul", lower_qlinear_matmul},
      {"QLinearConv", lower_qlinear_conv},
      {"com.microsoft.QuantizeLinear", taking<lower_quantize, 3>},
      {"com.microsoft.DequantizeLinear", taking<lower_dequantize, 3>},
      {"com.microsoft.QLinearConv", taking<lower_qlinear_conv, 9>},
  };
}

}  // namespace samewise::onnx
