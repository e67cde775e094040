// The float matmul, in f32 or f64.
#include "dnnl/primitive.hpp"
#include "gemm/gemm.hpp"
#include "gemm/unpacked.hpp"

namespace samewise::onednn {
namespace {

// [batch, rows, columns]. The batch is 1 if all its matrices are the same one.
View as_batch(Plan& plan, View x, bool may_share) {
  const Ints matrix_axes = {x.rank() - 2, x.rank() - 1};
  if (may_share && x.varies_only_along(matrix_axes)) x = x.permuted(matrix_axes);
  const int64_t batch = sdk::element_count(Sizes(x.shape).first(x.rank() - 2));
  return plan.reshape(x, {batch, x.shape.end()[-2], x.shape.back()});
}

// oneDNN reads matrices by rows or by columns.
View dense_matrices(Plan& plan, const View& x) {
  const bool by_columns = !x.is_dense({0, 1, 2}) && x.is_dense({0, 2, 1});
  return working_copy(plan, x, by_columns ? Ints{0, 2, 1} : Ints{0, 1, 2});
}

// With few rows the time goes into reading the weights, and with few terms into generating code.
bool suits_own_kernels(const Plan& plan, const View& a, const View& b, const Epilogue& epilogue) {
  if (!plan.is_constant(b)) {
    return static_cast<double>(a.count()) * static_cast<double>(b.shape[2]) <= 0x1p22;
  }
  return (plan.device.prefers_own && !plan.uses_bf16) ||
         (a.shape[1] <= 32 && !needs_second_copy(plan, b, epilogue.scale));
}

std::optional<View> own_matmul(Plan& plan, Arithmetic arithmetic, const View& a, const View& b,
                               const Epilogue& epilogue) {
  const std::optional<View> panels = float_panels(plan, arithmetic, b, epilogue.scale);
  if (!panels) return std::nullopt;
  View y = plan.allocate(SW_F32, {a.shape[0], a.shape[1], b.shape[2]});
  const View x = operand_for(plan, arithmetic, a, {0, 1, 2});
  add_gemm(plan, "matmul", matmul_gemm(plan, arithmetic, x, *panels, y, epilogue));
  return y;
}

std::optional<View> dnnl_matmul(Plan& plan, View a, View b, Epilogue epilogue) {
  const bool packs = plan.is_constant(b);
  const bool uses_bf16 = plan.uses_bf16 && a.dtype == SW_F32;
  a = dense_matrices(plan, a);
  if (!packs) b = dense_matrices(plan, b);
  View y = plan.allocate(SW_F32, {a.shape[0], a.shape[1], b.shape[2]});
  const auto describe = [a = desc_of(a), y = desc_of(y)](const dnnl::engine& engine,
                                                         const Desc& weights, const Desc& bias,
                                                         const dnnl::primitive_attr& attributes) {
    return dnnl::matmul::primitive_desc(engine, a, weights, bias, y, attributes);
  };
  const bool added = add_call(
      plan, {.name = "matmul",
             .multiplications = static_cast<double>(y.count()) * static_cast<double>(a.shape[2]),
             .arguments = {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, y}},
             .weights = packs ? any_layout(b.shape) : desc_of(b),
             .describe = describe,
             .epilogue = std::move(epilogue),
             .bias_shape = {1, 1, y.shape[2]},
             .weights_order = {2, 0, 1},
             .uses_bf16 = uses_bf16});
  if (!added) return std::nullopt;
  return y;
}

// A few rows would take less time to multiply than `b` takes to pack.
bool has_few_rows(const Plan& plan, const View& a, const View& b) {
  return !plan.is_constant(b) && a.shape[1] <= 4 && b.shape[2] >= 32;
}

// A few long dot products. Panels would be mostly padding.
bool has_few_dots(const Plan& plan, const View& a, const View& b) {
  return a.dtype == SW_F32 && a.shape[1] <= 4 && b.shape[2] < 8 &&
         b.shape[1] >= (plan.is_constant(b) ? 1024 : 32) && a.strides[2] == 1 && b.strides[1] == 1;
}

// Such as points times a rotation. Its transpose fills vectors.
bool is_slender(const View& a, const View& b) {
  return a.shape[1] >= 256 && b.shape[2] <= 8 && (a.shape[2] <= 16 || a.strides[1] == 1);
}

}  // namespace

std::optional<View> batched_matmul(Plan& plan, const View& a, const View& b, Epilogue epilogue) {
  if (a.dtype == SW_F64 || has_few_rows(plan, a, b) || has_few_dots(plan, a, b) ||
      is_slender(a, b)) {
    if (!epilogue.is_empty()) return std::nullopt;
    if (!is_slender(a, b)) return unpacked_matmul(plan, a, b);
    return unpacked_matmul(plan, b.transposed(), a.transposed()).transposed();
  }
  const Arithmetic arithmetic = float_arithmetic(plan, b, a.shape[1]);
  // Each matrix is padded to whole panels, which would blow up a long batch of tiny ones.
  const bool is_own =
      b.shape[0] <= 1024 && (is_bf16(arithmetic) || suits_own_kernels(plan, a, b, epilogue));
  return is_own ? own_matmul(plan, arithmetic, a, b, epilogue)
                : dnnl_matmul(plan, a, b, std::move(epilogue));
}

std::optional<View> lower_matmul(Plan& plan, const Node& node, const Views& in, Epilogue epilogue) {
  View a = as_batch(plan, in[0], false);
  const View b = as_batch(plan, in[1], true);
  if (b.shape[0] == 1) a = plan.reshape(a, {1, a.shape[0] * a.shape[1], a.shape[2]});
  if (suits_row_dots(plan, a, b)) {
    if (!epilogue.scale.empty() || !epilogue.shift.empty() || epilogue.addend || epilogue.clamp)
      return std::nullopt;
    return plan.reshape(row_dots(plan, a, b), result_shape(node));
  }
  if (!plan.is_constant(b) && !epilogue.scale.empty()) return std::nullopt;
  if (epilogue.addend) {
    epilogue.addend = plan.reshape(*epilogue.addend, {a.shape[0], a.shape[1], b.shape[2]});
  }
  const std::optional<View> y = batched_matmul(plan, a, b, std::move(epilogue));
  if (!y) return std::nullopt;
  return converted(plan, plan.reshape(*y, result_shape(node)), node.output().dtype);
}

}  // namespace samewise::onednn
