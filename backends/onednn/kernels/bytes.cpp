// Compiles the kernels of quantised networks for each instruction set, and picks one.
#include "kernels/bytes.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/kernels.hpp"
#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/bytes.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
#include "kernels/lanes-inl.hpp"

#include "kernels/panel-inl.hpp"
#include "kernels/quads-inl.hpp"

#include "kernels/requantise-inl.hpp"

#include "kernels/byte_products-inl.hpp"
#include "kernels/depthwise-inl.hpp"

namespace samewise::onednn::HWY_NAMESPACE {

ByteKernels byte_table() {
  ByteKernels table{.lanes = lanes,
                    .pairs = multiply_bytes<PairTerms>,
                    .trimmed_quads = multiply_bytes<SmallQuadTerms>,
                    .trimmed_octets = multiply_bytes<OctetTerms>,
                    .depthwise_pairs = filter_channels<PairTerms>,
                    .combine = combine_bytes,
                    .flip_signs = flip_signs};
#if HWY_TARGET <= HWY_AVX2
  if (has_vnni()) {
    table.quads = multiply_bytes<QuadTerms>;
    table.depthwise_quads = filter_channels<QuadTerms>;
  }
#endif
  return table;
}

}  // namespace samewise::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samewise::onednn {

const ByteKernels& byte_kernels() {
  static const auto chosen = best_target<ByteKernels>(
      HWY_CHOOSE_AVX3(byte_table), HWY_CHOOSE_AVX2(byte_table), HWY_STATIC_DISPATCH(byte_table));
  return chosen;
}

}  // namespace samewise::onednn
#endif
