// Compiles the tile kernels for each instruction set, and picks one.
#include "kernels/tiles.hpp"

#include <xmmintrin.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "kernels/kernels.hpp"
#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tiles.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
#include "kernels/lanes-inl.hpp"

#include "kernels/bf16-inl.hpp"
#include "kernels/panel-inl.hpp"
#include "kernels/quads-inl.hpp"
#include "kernels/tiles-inl.hpp"
#include "kernels/winograd-inl.hpp"

#include "kernels/sliding-inl.hpp"

namespace samewise::onednn::HWY_NAMESPACE {

TileKernels tile_table() {
  TileKernels table{panel_width,
                    64,
                    false,
                    {multiply_tile<FloatTerms>, multiply_tile<ChannelTerms>,
                     multiply_tile<BlockTerms>, multiply_tile<PairTerms>,
                     multiply_tile<SmallQuadTerms>, emulate_bf16_dots, multiply_tile<WidenedTerms>},
                    winograd_kernels<2>,
                    winograd_kernels<4>,
                    sliding_kernel};
#if HWY_TARGET <= HWY_AVX2
  if (has_vnni()) {
    table.largest_quad_weight = 128;
    table.by_arithmetic[static_cast<size_t>(Arithmetic::quads)] = multiply_tile<QuadTerms>;
  }
#endif
#if HWY_TARGET == HWY_AVX3
  if (dnnl_uses(dnnl_cpu_isa_avx512_core_bf16)) {
    // On Intel's cores with AVX512_FP16, vdpbf16ps gives half the products per second of an FMA.
    table.has_fast_bf16_dots =
        __builtin_cpu_is("intel") == 0 || !dnnl_uses(dnnl_cpu_isa_avx512_core_fp16);
    table.by_arithmetic[static_cast<size_t>(Arithmetic::bf16_dots)] = multiply_tile<DotTerms>;
  }
#endif
  return table;
}

}  // namespace samewise::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samewise::onednn {

const TileKernels& tile_kernels() {
  static const auto chosen = best_target<TileKernels>(
      HWY_CHOOSE_AVX3(tile_table), HWY_CHOOSE_AVX2(tile_table), HWY_STATIC_DISPATCH(tile_table));
  return chosen;
}

}  // namespace samewise::onednn
#endif
