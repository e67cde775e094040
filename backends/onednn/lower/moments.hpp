// The mean and the variance of each channel, from blocks of rows that are summed in f32.
#pragma once

#include <algorithm>

#include "kernels/training.hpp"

namespace samewise::onednn {

constexpr int64_t moment_block_rows = 32;

// Adds the distances from the row `origin`, and their squares, to the totals. Any row is within
// sqrt(rows) deviations of the mean, so the variance loses little of f64's precision. `scratch` has
// room for three rows.
inline void add_moments(RowBlock block, const float* x, const float* origin, float* scratch,
                        double* total, double* total_square) {
  float* mean = scratch;
  float* sums = mean + block.channels;
  float* squares = sums + block.channels;
  training_loops().moments(block, x, mean, sums, squares);
  const auto count = static_cast<double>(block.rows);
#pragma omp simd
  for (int64_t c = 0; c < block.channels; ++c) {
    const double shift = double{mean[c]} - origin[c];
    total[c] += count * shift + sums[c];
    total_square[c] += squares[c] + shift * (count * shift + 2.0 * sums[c]);
  }
}

struct Moments {
  double shift;  // Of the mean from the origin.
  double variance;

  Moments(double total, double total_square, double count)
      : shift(total / count), variance(std::max(total_square / count - shift * shift, 0.0)) {}
};

}  // namespace samewise::onednn
