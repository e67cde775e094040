// The instruction sets that the Highway kernels are compiled for. Include it before Highway.
#pragma once

#include "dnnl/isa.hpp"

// Three targets cover what matters, and each further one would add to the build time.
#define SAMEWISE_UNUSED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#ifdef SAMEWISE_WITHOUT_AVX512
#define HWY_DISABLED_TARGETS (SAMEWISE_UNUSED_TARGETS | HWY_AVX3)
#else
#define HWY_DISABLED_TARGETS SAMEWISE_UNUSED_TARGETS
#endif
#include <hwy/targets.h>

namespace samewise::onednn {

// Calls the widest version that the CPU has and ONEDNN_MAX_CPU_ISA permits. Highway's own dispatch
// is capped by a switch that every library in the process shares.
template <class Table>
Table best_target(Table (*avx512)(), Table (*avx2)(), Table (*baseline)()) {
  const int64_t present = hwy::SupportedTargets();
  if (avx512 != nullptr && (present & HWY_AVX3) != 0 && dnnl_uses_avx512()) return avx512();
  if (avx2 != nullptr && (present & HWY_AVX2) != 0 && dnnl_uses_avx2()) return avx2();
  return baseline();
}

}  // namespace samewise::onednn
