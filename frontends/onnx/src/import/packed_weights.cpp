#include "import/packed_weights.hpp"

#include <ranges>

#include "import/packing.hpp"

namespace samewise::onnx {
namespace {

// A smaller matrix is widened once, since it stays in cache as floats too.
constexpr int64_t fewest_packed_weights = 1 << 16;
// Kernels want whole vectors of terms in a block.
constexpr int64_t block_multiple = 16;

// The operands of a DequantizeLinear.
struct DequantisedMatrix {
  OffsetCodes codes;
  Value scales;
  Value zero_points;  // With the codes' offset. It may be empty.
  int64_t axis, block;
};

// `terms` is the axis that the product sums over.
std::optional<PackedMatrix> packed_along(const DequantisedMatrix& w, int64_t terms) {
  const auto& [codes, bits, offset] = w.codes;
  const int64_t depth = size_of(codes, terms);
  const int64_t columns = size_of(codes, 1 - terms);
  const bool is_single = element_count(w.scales.shape()) == 1;
  const bool has_blocks = !is_single && w.block > 0;
  if (!is_single && (w.axis == terms) != has_blocks) return std::nullopt;
  if (has_blocks && (w.block % block_multiple != 0 || w.block > depth)) return std::nullopt;
  const int64_t block =
      has_blocks ? w.block : count_steps(0, depth, block_multiple) * block_multiple;
  const int64_t blocks = count_steps(0, depth, block);
  const auto by_column = [&](const Value& parameter) {
    return broadcast(has_blocks ? moveaxis(parameter, terms, 1) : reshape(parameter, {-1, 1}),
                     {columns, blocks});
  };
  const Value rows = fit_axis(moveaxis(codes, terms, 1), 1, blocks * block);
  const Value parts = reshape(rows, {columns, blocks, block * bits / 8, 8 / bits});
  Value bytes = pick(parts, 3, 0);
  for (int64_t i = 1; i < 8 / bits; ++i) bytes = bytes | shift_left(pick(parts, 3, i), i * bits);
  return PackedMatrix{bytes, by_column(w.scales),
                      w.zero_points ? by_column(w.zero_points)
                                    : full(bytes.graph(), SW_U8, {columns, blocks}, offset),
                      bits};
}

bool is_dequantised(const Graph& graph, const sw_value* value) {
  for (const sw_node* node : graph.nodes() | std::views::reverse) {
    if (node->outputs[0] != value) continue;
    const sw_op_info* op = sw_op_by_id(node->op);
    if (op == nullptr || (op->traits & SW_TRAIT_VIEW) == 0) return node->op == SW_OP_DEQUANTIZE;
    value = node->inputs[0];
  }
  return false;
}

}  // namespace

Value PackedMatrix::multiply(const Value& x, int64_t activations) const {
  const int64_t depth = extent(codes.shape(), 1, 3) * (8 / bits);
  const Value rows = fit_axis(as_matrix(x, x.rank() - 1), 1, depth);
  const Value y = apply(SW_OP_PACKED_MATMUL, {rows, codes, scales, zero_points},
                        {{"bits", bits}, {"activations", activations}});
  return reshape(y, joined(sizes_of(x, 0, x.rank() - 1), {size_of(codes, 0)}));
}

void note_dequantised(Call& call, const Value& y) {
  if (y.rank() != 2 || element_count(y.shape()) < fewest_packed_weights) return;
  if (call.packed(0) == nullptr && !call.is_known(0)) return;
  const OffsetCodes codes = offset_codes(call, 0);
  const OffsetCodes zeros =
      call.has(2) ? offset_codes(call, 2) : OffsetCodes{{}, codes.bits, codes.offset};
  if (codes.values.dtype() != SW_U8 || zeros.bits != codes.bits || zeros.offset != codes.offset)
    return;
  const int64_t axis = call.integer("axis", 1);
  call.shared("dequantised", {y}) =
      DequantisedMatrix{codes, cast(call.operand(1), y.dtype()), zeros.values,
                        axis < 0 ? axis + 2 : axis, call.integer("block_size", 0)};
}

Value product_with_codes(const Call& call, const Value& x, bool is_transposed) {
  const auto* w = std::any_cast<DequantisedMatrix>(&call.shared("dequantised", {call.operand(1)}));
  const int64_t terms = is_transposed ? 1 : 0;
  if (w == nullptr || x.rank() == 0 || x.dtype() != w->scales.dtype() ||
      size_of(x, -1) != size_of(w->codes.values, terms) || is_dequantised(x.graph(), x.get())) {
    return {};
  }
  const std::optional<PackedMatrix> packed = packed_along(*w, terms);
  return packed ? packed->multiply(x) : Value();
}

}  // namespace samewise::onnx
