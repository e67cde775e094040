// Pools of floats.
#pragma once

#include "kernels/chain.hpp"
#include "kernels/vectors.hpp"

namespace samewise::cuda {

template <int Variant>
SW_KERNEL_CODE void run_item(const FloatPoolArguments& task, int64_t item) {
  constexpr sw_dtype type = float_type_of(Variant);
  constexpr int width = Variant < float_type_count ? 1 : vector_width;
  const auto place = static_cast<uint32_t>(item) * width;
  int32_t corner = 0;  // The first tap inside x.
  int32_t taps[5];     // Those inside x.
  float count = 1;
  unrolled<5>([&](int i) {
    const PoolAxis& axis = task.axes[i];
    const auto at =
        static_cast<int32_t>(axis.result_size.remainder(axis.result_stride.quotient(place)));
    if (i < 2) return void(corner += at * axis.stride);
    const int32_t first = at * axis.step - axis.pad_low;
    int32_t skipped = 0;
    int32_t padded = 0;
    taps[i] = 0;
    SW_NOT_UNROLLED
    for (int32_t tap = 0; tap < axis.taps; ++tap) {
      const int32_t position = first + tap * axis.dilation;
      skipped += position < 0 ? 1 : 0;
      taps[i] += position >= 0 && position < axis.size ? 1 : 0;
      padded += position < axis.size + axis.pad_high ? 1 : 0;
    }
    if (taps[i] > 0) corner += (first + skipped * axis.dilation) * axis.stride;
    count *= static_cast<float>(task.counts_padding ? padded : taps[i]);
  });
  Floats<width> all = filled<width>(task.averages ? 0 : -INFINITY);
  const auto offset = [&](int i, int32_t tap) {
    return tap * task.axes[i].dilation * task.axes[i].stride;
  };
  SW_NOT_UNROLLED
  for (int32_t d = 0; d < taps[2]; ++d) {
    SW_NOT_UNROLLED
    for (int32_t h = 0; h < taps[3]; ++h) {
      for (int32_t w = 0; w < taps[4]; ++w) {
        const auto x = load_floats<width>(type, task.launch.operands[0],
                                          corner + offset(2, d) + offset(3, h) + offset(4, w));
        unrolled<width>([&](int i) {
          all.at[i] =
              task.averages ? all.at[i] + x.at[i] : float_op(SW_OP_MAXIMUM, 0, all.at[i], x.at[i]);
        });
      }
    }
  }
  if (task.averages) unrolled<width>([&](int i) { all.at[i] /= count; });
  store_floats(type, task.launch.operands[1], place, all);
}

}  // namespace samewise::cuda
