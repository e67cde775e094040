// Compiles the Highway kernels for each instruction set, and picks one.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/kernels.hpp"
#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

// These have no guards, since each target reads them anew. Each builds on those before it.
HWY_BEFORE_NAMESPACE();
#include "kernels/lanes-inl.hpp"

#include "kernels/bf16-inl.hpp"
#include "kernels/exact-inl.hpp"

#include "kernels/batch-inl.hpp"
#include "kernels/elementary-inl.hpp"
#include "kernels/functions-inl.hpp"
#include "kernels/fused-inl.hpp"
#include "kernels/rows-inl.hpp"

#include "kernels/attention-inl.hpp"
#include "kernels/cells-inl.hpp"

namespace samewise::onednn::HWY_NAMESPACE {

Kernel elementwise(sw_op op, sw_dtype dtype, int64_t mode) {
  const Kernel exact =
      dtype == SW_F64 ? exact_kernel<double>(op, mode) : exact_kernel<float>(op, mode);
  if (exact != nullptr) return exact;
  return dtype == SW_F64 ? library_function<double>(op) : function_kernel(op, mode);
}

VectorKernels table() {
  return {hwy::TargetName(HWY_TARGET),
          elementwise,
          conversion,
          reducers,
          softmax,
          log_softmax,
          softmax_columns,
          normalise,
          multiply_rows,
          fused,
          scale,
          apply_mask,
          softmax_scores,
          dot_rows,
          weighted_row_sum,
          cell_kernel};
}

}  // namespace samewise::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samewise::onednn {

const VectorKernels& vector_kernels() {
  static const auto chosen = best_target<VectorKernels>(
      HWY_CHOOSE_AVX3(table), HWY_CHOOSE_AVX2(table), HWY_STATIC_DISPATCH(table));
  return chosen;
}

}  // namespace samewise::onednn
#endif
