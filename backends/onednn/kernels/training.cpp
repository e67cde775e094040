// Compiles the loops of training for each instruction set, and picks one.
#include "kernels/training.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/kernels.hpp"
#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/training.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
#include "kernels/lanes-inl.hpp"

#include "kernels/outer-inl.hpp"

namespace samewise::onednn::HWY_NAMESPACE {

// Calls visit(row, at), where `row` is the row's offset. Rows are read in the order of memory.
template <class Visit>
HWY_INLINE void for_each_vector(RowBlock block, const Visit& visit) {
  for (int64_t row = 0; row < block.rows * block.channels; row += block.channels) {
    for_each_place<float>(0, block.channels, [&](auto at) HWY_ATTR { visit(row, at); });
  }
}

template <class At>
HWY_INLINE Floats standardised(At at, ChannelStatistics by, const float* x) {
  return hn::Mul(hn::Sub(at.load(x), at.load(by.mean)), at.load(by.reciprocal));
}

void block_moments(RowBlock block, const float* x, float* mean, float* sums, float* squares) {
  std::fill_n(mean, block.channels, 0.0F);
  for_each_vector(block, [=](int64_t row, auto at) HWY_ATTR {
    at.store(hn::Add(at.load(mean), at.load(x + row)), mean);
  });
  for_each_place<float>(0, block.channels, [=](auto at) HWY_ATTR {
    const Floats centre = hn::Div(at.load(mean), all(static_cast<float>(block.rows)));
    Floats sum = all(0.0F);
    Floats square = all(0.0F);
    for (int64_t row = 0; row < block.rows; ++row) {
      const Floats distance = hn::Sub(at.load(x + row * block.channels), centre);
      sum = hn::Add(sum, distance);
      square = hn::MulAdd(distance, distance, square);
    }
    at.store(centre, mean);
    at.store(sum, sums);
    at.store(square, squares);
  });
}

void normalise_block(RowBlock block, ChannelStatistics by, const NormOutput& output, const float* x,
                     float* y) {
  for_each_vector(block, [=, out = output](int64_t row, auto at) HWY_ATTR {
    const Floats z = hn::Add(standardised(at, by, x + row), at.load(out.residue));
    Floats value = hn::MulAdd(z, at.load(out.scale), at.load(out.bias));
    if (out.addend != nullptr) value = hn::Add(value, at.load(out.addend + row));
    if (out.has_relu) value = hn::IfThenZeroElse(hn::Lt(value, all(0.0F)), value);
    at.store(value, y + row);
  });
}

void gradient_sums(RowBlock block, ChannelStatistics by, const NormGradInput& given, const float* x,
                   float* sums, float* products) {
  std::fill_n(sums, block.channels, 0.0F);
  std::fill_n(products, block.channels, 0.0F);
  for_each_vector(block, [=, seed = given](int64_t row, auto at) HWY_ATTR {
    const Floats z = standardised(at, by, x + row);
    Floats dy = at.load(seed.dy + row);
    if (seed.addend != nullptr) dy = hn::Add(dy, at.load(seed.addend + row));
    if (seed.gate != nullptr) {
      dy = hn::IfThenZeroElse(hn::Le(at.load(seed.gate + row), all(0.0F)), dy);
      at.store(dy, seed.gated + row);
    }
    at.store(hn::Add(at.load(sums), dy), sums);
    at.store(hn::MulAdd(dy, z, at.load(products)), products);
  });
}

void norm_gradient(RowBlock block, ChannelStatistics by, const NormSlopes& slopes, const float* x,
                   const float* dy, float* dx) {
  for_each_vector(block, [=, s = slopes](int64_t row, auto at) HWY_ATTR {
    const Floats centred = hn::Sub(at.load(dy + row), at.load(s.mean_dy));
    const Floats rest = hn::NegMulAdd(standardised(at, by, x + row), at.load(s.mean_dy_z), centred);
    at.store(hn::Mul(rest, at.load(s.slope)), dx + row);
  });
}

void add_to_maximum(const PoolWindow& window, const float* x) {
  for_each_place<float>(0, window.channels, [=, w = window](auto at) HWY_ATTR {
    Floats best = at.load(x + w.taps[0]);
    for (const int64_t tap : w.taps.subspan(1)) {
      const Floats value = at.load(x + tap);
      best = hn::IfThenElse(hn::Or(hn::Gt(value, best), hn::IsNaN(value)), value, best);
    }
    // The first tap that attains it takes the gradient, and leaves zero for the others.
    Floats left = at.load(w.dy);
    for (const int64_t tap : w.taps) {
      const Floats value = at.load(x + tap);
      const auto wins = hn::Or(hn::Eq(value, best), hn::IsNaN(value));
      at.store(hn::Add(at.load(w.dx + tap), hn::IfThenElseZero(wins, left)), w.dx + tap);
      left = hn::IfThenZeroElse(wins, left);
    }
  });
}

void add_to_all_taps(const PoolWindow& window, float divisor) {
  for_each_place<float>(0, window.channels, [=, w = window](auto at) HWY_ATTR {
    const Floats share = hn::Div(at.load(w.dy), all(divisor));
    for (const int64_t tap : w.taps) at.store(hn::Add(at.load(w.dx + tap), share), w.dx + tap);
  });
}

TrainingLoops training_table() {
  return {block_moments,   normalise_block, gradient_sums, norm_gradient, add_to_maximum,
          add_to_all_taps, outer_lanes,     pack_strips,   pack_panels,   multiply_block};
}

}  // namespace samewise::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samewise::onednn {

const TrainingLoops& training_loops() {
  static const auto chosen =
      best_target<TrainingLoops>(HWY_CHOOSE_AVX3(training_table), HWY_CHOOSE_AVX2(training_table),
                                 HWY_STATIC_DISPATCH(training_table));
  return chosen;
}

}  // namespace samewise::onednn
#endif
