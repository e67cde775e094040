// Slips with memory order, and with operands whose strides are all 0.
#include "packing.hpp"

namespace samewise::mutants {
namespace {

// Whether the elements fill one block of memory, in whatever order.
bool fills_a_block(const sw_view& view) {
  int64_t span = 1;
  for (uint32_t axis = 0; axis < view.rank; ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] <= 0) return false;
    span += (view.shape[axis] - 1) * view.strides[axis];
  }
  return span == sdk::element_count(view);
}

bool is_one_number(const sw_view& view) {
  for (uint32_t axis = 0; axis < view.rank; ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != 0) return false;
  }
  return sdk::element_count(view) > 1;
}

std::vector<float> dense_operand(const Job& job, size_t index) {
  const sw_view& view = *job.in_views[index];
  const float* origin = job.in(index);
  Ints strides(view.strides, view.strides + view.rank);
  if (job.fault.ends_with("_takes_any_block_as_dense") && fills_a_block(view)) {
    strides = sdk::dense_strides(job.shape(index));
  }
  for (uint32_t axis = 0; axis < view.rank; ++axis) {
    if (!job.slips("add_drops_stride_sign") || strides[axis] >= 0) continue;
    origin += (view.shape[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  return packed(origin, job.shape(index), strides);
}

float combine_with_scalar_path(const Job& job, float a, float b, bool a_is_scalar,
                               bool b_is_scalar) {
  switch (job.op()) {
    case SW_OP_ADD: return a + b;
    // The scalar always goes second, as if the op commuted.
    case SW_OP_SUB: return job.faulty() && a_is_scalar && !b_is_scalar ? b - a : a - b;
    case SW_OP_DIV: return job.faulty() && b_is_scalar ? a * (1 / b) : a / b;
    default: return job.faulty() && (a_is_scalar || b_is_scalar) ? std::fmax(a, b) : larger(a, b);
  }
}

void strided_binary(const Job& job) {
  const std::vector<float> a = dense_operand(job, 0);
  const std::vector<float> b = dense_operand(job, 1);
  const bool a_is_scalar = is_one_number(*job.in_views[0]);
  const bool b_is_scalar = is_one_number(*job.in_views[1]);
  for (size_t i = 0; i < a.size(); ++i) {
    job.out()[i] = combine_with_scalar_path(job, a[i], b[i], a_is_scalar, b_is_scalar);
  }
}

void strided_matmul(const Job& job) {
  std::vector<float> a = dense_operand(job, 0);
  std::vector<float> b = dense_operand(job, 1);
  const sw_view views[] = {{.data = a.data()}, {.data = b.data()}};
  const sw_view* operands[] = {&views[0], &views[1]};
  Job dense = job;
  dense.in_views = operands;
  matmul(dense);
}

// The mutant takes the permutation to say where each axis goes, and not where it comes from.
void transpose(const Job& job) {
  const sdk::Sizes permutation = job.ints("permutation");
  const Ints dense = sdk::dense_strides(job.shape());
  Ints shape(dense.size());
  Ints strides(dense.size());
  for (int64_t i = 0; i < std::ssize(dense); ++i) {
    const int64_t from = job.faulty() ? i : permutation[i];
    const int64_t to = job.faulty() ? permutation[i] : i;
    shape[to] = job.shape()[from];
    strides[to] = dense[from];
  }
  std::ranges::copy(packed(job.in(), shape, strides), job.out());
}

Mutant strided(std::string_view name, sw_op op, void (*kernel)(const Job&) = strided_binary) {
  return {.name = name, .ops = {op}, .kernel = kernel, .capabilities = SW_CAN_STRIDES};
}

}  // namespace

Mutants stride_mutants() {
  return {
      strided("add_takes_any_block_as_dense", SW_OP_ADD),
      strided("matmul_takes_any_block_as_dense", SW_OP_MATMUL, strided_matmul),
      strided("add_drops_stride_sign", SW_OP_ADD),
      strided("maximum_with_scalar_drops_nan", SW_OP_MAXIMUM),
      strided("div_by_scalar_inverts_it", SW_OP_DIV),
      strided("sub_from_scalar_swaps", SW_OP_SUB),
      {"transpose_inverts_permutation", {SW_OP_TRANSPOSE}, transpose},
  };
}

}  // namespace samewise::mutants
