// What ONNX Runtime's quantisers write, in the domain com.microsoft.
#include "import/families.hpp"
#include "import/packed_weights.hpp"
#include "import/products.hpp"
#include "import/quantised.hpp"
#include "import/sliding.hpp"

namespace samewise::onnx {
namespace {

Value product_with_bias(const Call& call, const Quantised& a, const Quantised& b, size_t bias) {
  const Value unit = product_unit(a, b);
  const Value sums = cast(product_sums(a, b), unit.dtype());
  const Value y = sums * broadcast(unit, sums.shape());
  return call.has(bias) ? y + broadcast(widened(call.operand(bias)), y.shape()) : y;
}

Values lower_dynamic_quantize_matmul(Call& call) {
  return {product_with_bias(call, Quantised::dynamic(call.operand(0)), Quantised::of(call, 1), 4)};
}

Values lower_matmul_integer_to_float(Call& call) {
  const Value y =
      product_with_bias(call, Quantised::of(call, 0, 2, 4), Quantised::of(call, 1, 3, 5), 6);
  return {cast(y, call.operand(2).dtype())};
}

Values lower_qgemm(Call& call) {
  Quantised a = Quantised::of(call, 0);
  Quantised b = Quantised::of(call, 3);
  a.q = gemm_matrix(call, 0, "transA");
  b.q = gemm_matrix(call, 3, "transB");
  Value sums = product_sums(a, b);
  if (call.has(6)) sums = sums + broadcast(call.operand(6), sums.shape());
  const Value unit = a.scale * call.real("alpha", 1) * b.scale;
  if (call.has(7)) return {requantised(call, sums, unit, 7)};
  return {cast(sums, unit.dtype()) * broadcast(unit, sums.shape())};
}

void require_codes(const Value& bytes, int64_t bits) {
  if (bytes.dtype() != SW_U8) unsupported("packed {} is not supported", dtype_name(bytes.dtype()));
  if (bits != 2 && bits != 4 && bits != 8)
    unsupported("numbers of {} bits are not supported", bits);
}

// Each byte of the last axis holds 8 / bits numbers, the first one lowest.
Value unpacked(const Value& bytes, int64_t bits) {
  require_codes(bytes, bits);
  if (bits == 8) return bytes;
  Values parts;
  for (int64_t shift = 0; shift < 8; shift += bits) {
    parts.push_back(shift_right(bytes, shift) & ((1 << bits) - 1));
  }
  Shape shape = bytes.shape();
  shape.back() = checked_mul(size_of(bytes, -1), 8 / bits);
  return reshape(stack(parts, -1), shape);
}

// Rows of numbers that are packed in blocks, each with a scale and a zero point.
struct PackedRows {
  Value bytes;
  Value scales;
  Value zeros;  // Packed too, or floats, or empty for the middle of the range.
  int64_t bits;
  int64_t block;

  // With the scales' shape.
  Value zero_points() const {
    if (!zeros) return full(bytes.graph(), SW_U8, scales.shape(), 1 << (bits - 1));
    return is_float(zeros.dtype()) ? zeros
                                   : slice(unpacked(zeros, bits), -1, 0, size_of(scales, -1));
  }

  // `groups` may give the block of each column.
  Value real(const Value& groups = {}) const {
    const Value q = unpacked(bytes, bits);
    const int64_t blocks = size_of(scales, -1);
    if (blocks != count_steps(0, size_of(q, -1), block)) {
      invalid("a row of {} has {} scales, not one for each {}", size_of(q, -1), blocks, block);
    }
    Value zero = zero_points();
    Value scale = scales;
    const Value numbers = groups ? slice(q, -1, 0, size_of(groups, 0))
                                 : reshape(fit_axis(q, -1, checked_mul(blocks, block)),
                                           joined(scales.shape(), {block}));
    for (Value* parameter : {&scale, &zero}) {
      const Value spread = groups ? gather(*parameter, groups, -1) : expand_dims(*parameter, -1);
      *parameter = broadcast(spread, numbers.shape());
    }
    Value y = is_float(zero.dtype()) ? (cast(numbers, scale.dtype()) - zero) * scale
                                     : apply(SW_OP_DEQUANTIZE, {numbers, scale, zero});
    if (groups) return y;
    return fit_axis(reshape(y, joined(sizes_of(q, 0, q.rank() - 1), {blocks * block})), -1,
                    size_of(q, -1));
  }
};

// Core's op has no zero points that are floats, and no list of each term's block.
Value product_with_rows(Call& call, const PackedRows& rows) {
  const Value x = call.operand(0);
  const int64_t depth = call.positive_integer("K");
  const Shape blocks = rows.scales.shape();
  // 4 asks for activations of 8 bits. 2 and 3 allow 16 bits, which would gain nothing.
  const bool may_round = call.integer("accuracy_level", 0) == 4;
  if (x.rank() == 0 || size_of(x, -1) != depth) {
    invalid("the input is {}, but \"K\" is {}", list_text(x.shape()), depth);
  }
  // It multiplies whole blocks, so a few terms are faster as floats.
  const bool fills_blocks = rows.block % 8 == 0 && (may_round || depth >= rows.block / 2);
  if (!call.has(4) && !(rows.zeros && is_float(rows.zeros.dtype())) && fills_blocks) {
    require_codes(rows.bytes, rows.bits);
    const Value codes = reshape(rows.bytes, joined(blocks, {rows.block * rows.bits / 8}));
    return PackedMatrix{codes, rows.scales, rows.zero_points(), rows.bits}.multiply(
        x, may_round ? SW_ACTIVATIONS_INT8 : SW_ACTIVATIONS_AS_GIVEN);
  }
  const Value groups =
      call.has(4) ? call.checked_positions(with_rank(call.operand(4), 1, "g_idx"), blocks[1])
                  : Value();
  return matmul(x, transpose(slice(rows.real(groups), 1, 0, depth), {1, 0}));
}

Values lower_matmul_n_bits(Call& call) {
  call.require_integer("weight_prepacked", 0);
  const int64_t width = call.positive_integer("N");
  const int64_t block = call.positive_integer("block_size");
  const int64_t bits = call.integer("bits", 4);
  const int64_t blocks = count_steps(0, call.positive_integer("K"), block);
  const Value bytes = reshape(call.operand(1), {width, checked_mul(blocks * block, bits) / 8});
  const Value zeros = call.has(3) ? reshape(call.operand(3), {width, -1}) : Value();
  const Value y = product_with_rows(
      call, {bytes, reshape(call.operand(2), {width, blocks}), zeros, bits, block});
  return {call.has(5) ? y + broadcast(call.operand(5), y.shape()) : y};
}

// Only the rows that are read are unpacked.
Values lower_gather_block_quantized(Call& call) {
  if (call.packed(0) != nullptr) return {gather_packed_blocks(call)};
  const Value data = call.operand(0);
  require_rank(data, 2, "the data");
  if (resolve_axis(call.integer("gather_axis", 0), data.rank()) != 0 ||
      resolve_axis(call.integer("quantize_axis", 1), data.rank()) != data.rank() - 1) {
    unsupported("packed bytes are gathered along the first axis, with blocks along the last");
  }
  const Value indices = call.checked_indices(call.operand(1), size_of(data, 0));
  const auto rows_of = [&](size_t operand) {
    const Shape pattern = joined(sizes_of(data, 0, data.rank() - 1), {-1});
    return gather(with_shape(call.operand(operand), pattern, "each parameter"), indices, 0);
  };
  const PackedRows rows{rows_of(0), rows_of(2), call.has(3) ? rows_of(3) : Value(),
                        call.integer("bits", 4), call.positive_integer("block_size", 128)};
  return {rows.real()};
}

template <sw_op Op>
Values lower_qlinear_binary(Call& call) {
  const Value y = elementwise(Op, {Quantised::of(call, 0).real(), Quantised::of(call, 3).real()});
  return {quantised_as(call, y, 6, call.operand(0).dtype())};
}

template <Value (*Formula)(Call&, const Value&)>
Values lower_qlinear_unary(Call& call) {
  const bool is_channels_last = call.flag("channels_last");
  const Value x = Quantised::of(call, 0).real();
  const Value y =
      is_channels_last ? moveaxis(Formula(call, moveaxis(x, -1, 1)), 1, -1) : Formula(call, x);
  return {quantised_as(call, y, 3, call.operand(0).dtype())};
}

Value real_sigmoid(Call&, const Value& x) { return sigmoid(x); }
Value real_leaky_relu(Call& call, const Value& x) {
  return leaky_relu(x, call.real("alpha", 0.01F));
}

Value real_softmax(Call& call, const Value& x) {
  const int64_t axis = resolve_axis(call.integer("axis", -1), x.rank());
  if (call.integer("opset") >= 13) return softmax(x, axis);
  return reshape(softmax(as_matrix(x, axis)), x.shape());
}

Values lower_qlinear_concat(Call& call) {
  Values parts;
  for (size_t i = 2; i < call.node().inputs.size(); i += 3) {
    parts.push_back(Quantised::of(call, i).real());
  }
  return {quantised_as(call, concat(parts, call.integer("axis")), 0, call.operand(2).dtype())};
}

Values lower_qlinear_where(Call& call) {
  const Value y =
      select(call.operand(0), Quantised::of(call, 1).real(), Quantised::of(call, 4).real());
  return {quantised_as(call, y, 7, call.operand(1).dtype())};
}

}  // namespace

Lowerings microsoft_quantised_lowerings() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul", taking<lower_dynamic_quantize_matmul, 5>},
      {"com.microsoft.MatMulIntegerToFloat", taking<lower_matmul_integer_to_float, 7>},
      {"com.microsoft.QGemm", taking<lower_qgemm, 9>},
      {"com.microsoft.MatMulNBits", taking<lower_matmul_n_bits, 6>},
      {"com.microsoft.GatherBlockQuantized", taking<lower_gather_block_quantized, 4>},
      {"com.microsoft.QLinearAdd", taking<lower_qlinear_binary<SW_OP_ADD>, 8>},
      {"com.microsoft.QLinearMul", taking<lower_qlinear_binary<SW_OP_MUL>, 8>},
      {"com.microsoft.QLinearSigmoid", taking<lower_qlinear_unary<real_sigmoid>, 5>},
      {"com.microsoft.QLinearLeakyRelu", taking<lower_qlinear_unary<real_leaky_relu>, 5>},
      {"com.microsoft.QLinearSoftmax", taking<lower_qlinear_unary<real_softmax>, 5>},
      {"com.microsoft.QLinearAveragePool", taking<lower_qlinear_unary<average_windows>, 5>},
      {"com.microsoft.QLinearGlobalAveragePool", taking<lower_qlinear_unary<global_average>, 5>},
      {"com.microsoft.QLinearConcat", lower_qlinear_concat},
      {"com.microsoft.QLinearWhere", taking<lower_qlinear_where, 9>},
  };
}

}  // namespace samewise::onnx
