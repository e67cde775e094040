// Matrix products, and the determinant.
#include "import/families.hpp"
#include "import/packed_weights.hpp"
#include "import/products.hpp"

namespace samewise::onnx {
namespace {

// Core's zero points are the same for each matrix of a batch. These are subtracted afterwards.
Value with_batched_zeros(const Value& a, const Value& a_zero, const Value& b, const Value& b_zero) {
  const Value left = cast(by_row(a_zero), SW_I32);
  const Value right = cast(b_zero, SW_I32);
  const Value rows = reduce(cast(a, SW_I32) - broadcast(left, a.shape()), SW_REDUCE_SUM, -1, true);
  const Value columns = reduce(cast(b, SW_I32), SW_REDUCE_SUM, -2, true);
  return integer_matmul(a, {}, b, {}) - left * columns - rows * right;
}

Values lower_matmul(Call& call) {
  const Value a = call.operand(0);
  if (const Value y = product_with_codes(call, a, false)) return {y};
  return {cast(matmul(a, call.operand(1)), a.dtype())};
}

Values lower_matmul_integer(Call& call) {
  return {integer_matmul(call.operand(0), call.optional_operand(2), call.operand(1),
                         call.optional_operand(3))};
}

// With few selections, each takes its own matrix. With many, those copies would be larger than the
// weights, so each row meets every matrix.
Values lower_grouped_matmul(Call& call) {
  const Value x = with_rank(call.operand(0), 2, "the input");
  const int64_t rows = size_of(x, 0);
  const Value given = with_rank(call.operand(1), 3, "the weights");
  const int64_t groups = size_of(given, 0);
  const Value chosen =
      call.checked_positions(with_shape(call.operand(2), {rows, -1}, "group_indices"), groups);
  const bool is_few = element_count(chosen.shape()) <= groups;
  Value w = is_few ? gather(given, chosen, 0) : given;
  if (call.flag("transB")) w = moveaxis(w, -1, -2);
  Value y = is_few ? pick(matmul(reshape(x, {rows, 1, 1, size_of(x, 1)}), w), 2, 0)
                   : gather_per_sample(moveaxis(matmul(x, w), 0, 1), chosen, 1);
  if (!call.has(3)) return {y};
  return {y + gather(with_shape(call.operand(3), {groups, size_of(y, 2)}, "the bias"), chosen, 0)};
}

// Gaussian elimination with row pivoting. Each step leaves a matrix that is one smaller.
Values lower_det(Call& call) {
  const Value x = call.operand(0);
  require_rank(x, 2, "the input");
  const int64_t order = size_of(x, -1);
  if (size_of(x, -2) != order) invalid("{} holds no square matrices", list_text(x.shape()));
  constexpr int64_t highest_order = 4096;
  if (order > highest_order) unsupported("the order is {}; the limit is {}", order, highest_order);
  const Shape batch = sizes_of(x, 0, x.rank() - 2);
  const int64_t count = extent(batch);
  Value rest = reshape(widened(x), {count, order, order});
  // In f64, since a partial product can leave the range that the whole one is in.
  Value product = full(call.graph(), SW_F64, {count}, 1);
  for (int64_t left = order - 1; left >= 0 && count > 0; --left) {
    const Value best = arg_reduce(abs(pick(rest, 2, 0)), SW_REDUCE_MAX, 1);
    const Value row = gather_per_sample(rest, expand_dims(best, 1), 1);
    const Value pivot = slice(row, 2, 0, 1);
    const Value factor = cast(reshape(pivot, {count}), SW_F64);
    product = product * select(equal(best, 0), factor, -factor);
    if (left == 0) break;
    // The first row takes the place of the pivot's.
    const Value swapped = scatter_per_sample(rest, expand_dims(best, 1), slice(rest, 1, 0, 1), 1);
    const Value others = slice(swapped, 1, 1, left);
    const Value ratios = select(equal(pivot, 0), 0, slice(others, 2, 0, 1) / pivot);
    rest = slice(others, 2, 1, left) - ratios * slice(row, 2, 1, left);
  }
  return {reshape(cast(product, x.dtype()), batch)};
}

}  // namespace

Value by_row(const Value& parameter) {
  if (element_count(parameter.shape()) == 1) return reshape(parameter, {});
  return parameter.rank() == 1 ? expand_dims(parameter, 1) : parameter;
}

Value zero_point_for(const Value& x, const Value& zero) {
  return zero ? scalar_if_single(zero) : full(x.graph(), x.dtype(), {}, 0);
}

Value integer_matmul(const Value& a, const Value& a_zero, const Value& b, const Value& b_zero) {
  const Value left_zero = zero_point_for(a, a_zero);
  const Value right_zero = zero_point_for(b, b_zero);
  if (left_zero.rank() > 1 || right_zero.rank() > 1) {
    return with_batched_zeros(a, left_zero, b, right_zero);
  }
  return matmul_integer(a, b, left_zero, right_zero);
}

Value gemm_matrix(Call& call, size_t operand, std::string_view transposed) {
  const Value x = call.operand(operand);
  const bool takes_any_rank = operand == 0 && call.version() >= 29;
  if (takes_any_rank ? x.rank() == 0 : x.rank() != 2) {
    invalid("operand {} is {}, not a matrix", operand, list_text(x.shape()));
  }
  return call.flag(transposed) && x.rank() > 1 ? moveaxis(x, -1, -2) : x;
}

Value gemm(Call& call) {
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  const bool adds = call.has(2) && beta != 0;
  // A 16-bit product may overflow where the scaled one does not, and would round the factor.
  const bool is_scaled = alpha != 1 || (adds && beta != 1);
  const auto wide = [&](const Value& x) { return is_scaled ? widened(x) : x; };
  const auto scaled = [](const Value& x, double factor) { return factor == 1 ? x : x * factor; };
  const Value a = gemm_matrix(call, 0, "transA");
  Value y = product_with_codes(call, wide(a), call.flag("transB"));
  y = scaled(y ? y : matmul(wide(a), wide(gemm_matrix(call, 1, "transB"))), alpha);
  if (adds) y = y + broadcast(scaled(wide(call.operand(2)), beta), y.shape());
  return cast(y, a.dtype());
}

Lowerings contraction_lowerings() {
  return {
      {"MatMul", lower_matmul},
      {"Gemm", gemm},
      {"GroupedMatMul", lower_grouped_matmul},
      {"MatMulInteger", lower_matmul_integer},
      {"Einsum", [](Call& c) { return einsum(c.text("equation"), c.operands()); }},
      {"Det", lower_det},
  };
}

}  // namespace samewise::onnx
