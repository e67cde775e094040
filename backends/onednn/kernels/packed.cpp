// Compiles the kernels for packed weights for each instruction set, and picks one.
#include "kernels/packed.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "kernels/kernels.hpp"
#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/packed.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
#include "kernels/lanes-inl.hpp"

#include "kernels/quads-inl.hpp"

#include "kernels/packed-inl.hpp"

namespace samewise::onednn::HWY_NAMESPACE {

PackedKernels packed_table() {
  PackedKernels table{code_panel_width,
                      round_row,
                      {multiply_codes<SmallQuadTerms, 2>, multiply_codes<SmallQuadTerms, 4>},
                      widen_codes};
#if HWY_TARGET <= HWY_AVX2
  if (has_vnni()) {
    table.multiply = {multiply_codes<QuadTerms, 2>, multiply_codes<QuadTerms, 4>,
                      multiply_codes<QuadTerms, 8>};
  }
#endif
  return table;
}

}  // namespace samewise::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samewise::onednn {

const PackedKernels& packed_kernels() {
  static const auto chosen =
      best_target<PackedKernels>(HWY_CHOOSE_AVX3(packed_table), HWY_CHOOSE_AVX2(packed_table),
                                 HWY_STATIC_DISPATCH(packed_table));
  return chosen;
}

}  // namespace samewise::onednn
#endif
