// Compiles the Highway kernels for each instruction set, and picks one.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/kernels.hpp"
#include "library/isa.hpp"

// Three targets cover what matters, and each further one would add to the build time.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

// These have no guards, since each target reads them anew. Each builds on those before it.
HWY_BEFORE_NAMESPACE();
#include "kernels/lanes-inl.hpp"

#include "kernels/exact-inl.hpp"
#include "kernels/functions-inl.hpp"
#include "kernels/rows-inl.hpp"

namespace samewise::onednn::HWY_NAMESPACE {

Kernel elementwise(sw_op op, sw_dtype dtype, int64_t mode) {
  const Kernel exact =
      dtype == SW_F64 ? exact_kernel<double>(op, mode) : exact_kernel<float>(op, mode);
  if (exact != nullptr) return exact;
  if (dtype != SW_F32) no_kernel();
  return function_kernel(op, mode);
}

VectorKernels table() {
  return {hwy::TargetName(HWY_TARGET),
          elementwise,
          conversion,
          folds,
          softmax,
          log_softmax,
          normalise,
          multiply_rows};
}

}  // namespace samewise::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samewise::onednn {

// Highway's own dispatch is capped by a switch that every library in the process shares.
const VectorKernels& vector_kernels() {
  static const VectorKernels chosen = [] {
    [[maybe_unused]] const int64_t present = hwy::SupportedTargets();
#if HWY_TARGETS & HWY_AVX3
    if ((present & HWY_AVX3) != 0 && library_uses_avx512()) return N_AVX3::table();
#endif
#if HWY_TARGETS & HWY_AVX2
    if ((present & HWY_AVX2) != 0 && library_uses_avx2()) return N_AVX2::table();
#endif
    return HWY_STATIC_DISPATCH(table)();
  }();
  return chosen;
}

}  // namespace samewise::onednn
#endif
