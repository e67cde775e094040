// The product with weights that are stored as codes of a few bits.
#include "ops/family.hpp"

namespace samewise::core {
namespace {

Types check_packed_matmul(const Call& call) {
  const Type& x = call.operands[0];
  const Ints& codes = call.operands[1].shape;
  const int64_t bits = call.integer("bits");
  if (bits != 2 && bits != 4 && bits != 8) invalid("\"bits\" is ", bits, ", not 2, 4 or 8");
  if (x.rank() != 2 || codes.size() != 3) invalid("x must have rank 2, and the codes rank 3");
  call.need_dtype(1, "codes", {SW_U8});
  call.need_type(2, "scales", {x.dtype, {codes[0], codes[1]}});
  call.need_type(3, "zero_points", {SW_U8, {codes[0], codes[1]}});
  call.need_shape(0, "x", {x.shape[0], checked_mul(checked_mul(codes[1], codes[2]), 8 / bits)});
  return {{x.dtype, {x.shape[0], codes[0]}}};
}

// In constants alone, so that core can fold it.
Term unpacked_codes(Expansion& e) {
  const Term bytes = e.operand(1);
  const int64_t bits = e.integer("bits");
  if (bits == 8) return bytes;
  const Ints& shape = bytes.shape();
  const Term each = reshape(bytes, {shape[0], shape[1], shape[2], 1});
  Terms parts;
  for (int64_t shift = 0; shift < 8; shift += bits) {
    const Term moved = apply(SW_OP_SHIFT_RIGHT, each, each.filled(static_cast<double>(shift)));
    parts.push_back(apply(SW_OP_AND, moved, each.filled((1 << bits) - 1)));
  }
  return reshape(e.add(SW_OP_CONCAT, parts, {{"axis", 3}}),
                 {shape[0], shape[1], shape[2] * (8 / bits)});
}

Terms expand_packed_matmul(Expansion& e) {
  const Term x = e.operand(0);
  const Term codes = unpacked_codes(e);
  const auto spread = [&](size_t operand) {
    return unreduce(e.operand(operand), {2}, codes.shape());
  };
  const Term weights = e.add(SW_OP_DEQUANTIZE, {codes, spread(2), spread(3)});
  return {matmul(x, matrix_transpose(reshape(weights, {codes.shape()[0], x.shape()[1]})))};
}

AxisFlow packed_matmul_axes(const AxisQuery& q) { return only_if(q.axis == 0, q.first_to(0)); }

double packed_matmul_cost(const Node& node) {
  return count_of(node.results[0]) * static_cast<double>(node.shape(0)[1]);
}

}  // namespace

OpDefs packed_matmul_ops() {
  return {
      {.id = {SW_OP_PACKED_MATMUL, "packed_matmul", Since{2}},
       .signature = {"(x: [M, K], codes: u8 [N, blocks, bytes], scales: [N, blocks], "
                     "zero_points: u8 [N, blocks]) -> [M, N]",
                     4},
       .meaning = "x w^T, where each weight is (code - zero_point) * scale, and may be rounded to "
                  "the type of x. A byte holds 8 / bits codes, the first in its lowest bits, so "
                  "K = blocks * bytes * 8 / bits.",
       .dtypes = floats(),
       .attributes = {int_attribute("bits", "Of a code: 2, 4 or 8."),
                      choice_attribute("activations",
                                       "With int8, or under SW_ALLOW_INT8, each block of a row "
                                       "of x may be rounded to multiples of its largest "
                                       "magnitude / 127.",
                                       {{"as_given", SW_ACTIVATIONS_AS_GIVEN, 2},
                                        {"int8", SW_ACTIVATIONS_INT8, 2}})},
       .accuracy = any_sum_order,
       .check = check_packed_matmul,
       .kind = composite(expand_packed_matmul),
       .gradient = decomposition_gradient,
       .axes = packed_matmul_axes,
       .cost = {packed_matmul_cost}},
  };
}

}  // namespace samewise::core
