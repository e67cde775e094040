// The innermost loop of the backend's own matmul and convolution: a few rows of x times panels of
// weights, with the sums in registers.
//
// Everything is in words of 32 bits. A panel is [depth][panel_width], and is padded with zeros.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/walk.hpp"

namespace samewise::onednn {

// What a word of x and a word of the weights add to a sum.
enum class Arithmetic {
  floats,
  channels,  // Floats too, but each column has its own x: a depthwise convolution.
  blocks,    // Likewise, with four terms for each tap: the x of a group of four columns.
  pairs,     // Two products of i16, into i32.
  quads,     // Four products of u8 and i8, into i32.
  // Two products of bf16, into f32, by vdpbf16ps or its slow emulation. Subnormals count as zero.
  bf16_dots,
  bf16_widened,  // The same words, but each half is widened and multiplied as an f32.
};

inline bool is_bf16(Arithmetic arithmetic) { return arithmetic >= Arithmetic::bf16_dots; }

inline bool is_by_channel(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::channels || arithmetic == Arithmetic::blocks;
}

// A run of terms: words of each row from `x` on, and lines of each panel from `line` on.
struct Segment {
  int64_t x, line, length;
};

struct Bounds {
  float low, high;
};

// out[r][c] = clamp(the terms + start[r][c] + bias[c] + addend[r][c]), added in that order: terms
// that were added to a large number would each be rounded to its last place. A NaN passes the
// clamp. With slopes, a negative result is then multiplied by its column's.
struct Tile {
  static constexpr int64_t max_rows = 6;

  int64_t rows = 0, columns = 0;
  std::array<const float*, max_rows> x{};
  std::span<const Segment> segments = {};
  const float* weights = nullptr;
  int64_t panel_stride = 0;
  const float* bias = nullptr;
  // `start` is the sum of earlier terms. Each is all null, or has no null, and may be `out`.
  std::array<const float*, max_rows> start{}, addend{};
  std::array<float*, max_rows> out{};
  // A bf16 arithmetic may also write its results as the operand of another. Then `out` may be null.
  std::array<uint16_t*, max_rows> rounded{};
  const Bounds* clamp = nullptr;
  const float* slopes = nullptr;
  // While it reads a panel, it prefetches another from this address on, and advances by
  // `ahead_step` bytes for each two terms.
  uintptr_t ahead = 0;
  int64_t ahead_step = 0, ahead_panel_stride = 0;
  // Addresses of rows like `out` that will soon be written, or zeros. They are prefetched too.
  std::array<uintptr_t, max_rows> prefetch_rows{};
};

// The height of the next tile, so that the last ones are about equal: low tiles are slow.
inline int64_t tile_rows(int64_t left, int64_t most = Tile::max_rows) {
  if (left > 2 * most + 3) return most;
  const int64_t tiles = (left + most - 1) / most;
  return (left + tiles - 1) / tiles;
}

// Up to four neighbouring positions of a result: out = clamp(the sum + bias + addend).
struct WinogradOutput {
  const float* bias;
  Bounds clamp;
  std::array<const float*, 4> addends{};
  std::array<float*, 4> out{};
};

// F(2, 3) interpolates at 0, 1, -1 and infinity. F(4, 3) has these and their negatives in place of
// 1 and -1, which halves the error of the usual 1 and 2. Their powers are exact in f32.
constexpr float near_point = 0.625F, far_point = 1.5F;

// On runs of `count` floats, which are a step apart: the input's transform, the result's, and the
// result's with the epilogue. The last gives whether all sums were finite.
struct WinogradKernels {
  void (*transform_input)(const std::array<const float*, 6>& from, float* to, int64_t step,
                          int64_t count);
  void (*transform_output)(const float* from, int64_t from_step, float* to, int64_t to_step,
                           int64_t count);
  bool (*finish_output)(const float* from, int64_t step, const WinogradOutput& results,
                        int64_t count);
};

// Positions [begin, end) in one row of a depthwise convolution's result, finished as a Tile is.
// The pointers are to position 0 of their rows.
struct SlidingRun {
  static constexpr int64_t positions = 7;  // At once. Their sums and 7 taps fit in 16 registers.

  const float* x = nullptr;
  Pitch x_pitch;
  int64_t rows = 0;    // Of the window that lie inside x. `x` and `weights` are of the first.
  int64_t rows_ahead;  // Of x, below those, to prefetch.
  int64_t width, pad, channels;
  const float* weights = nullptr;
  int64_t panel_stride;
  const float* bias;
  const float* addend = nullptr;
  float* out = nullptr;
  int64_t addend_step, out_step;
  Bounds clamp;
  int64_t begin = 0, end = 0;
};
using SlidingKernel = void (*)(const SlidingRun&);

struct TileKernels {
  int64_t panel_width;
  // The largest size of a weight with which `quads` is exact; without VNNI, pairs saturate.
  int64_t largest_quad_weight;
  bool has_fast_bf16_dots;  // Not emulated, and faster than f32.
  std::array<void (*)(const Tile&), 7> by_arithmetic;
  WinogradKernels winograd_2, winograd_4;
  // For a window of that width and stride. It may be null.
  SlidingKernel (*sliding)(int64_t taps, int64_t stride);

  auto operator[](Arithmetic arithmetic) const {
    return by_arithmetic[static_cast<size_t>(arithmetic)];
  }
};

const TileKernels& tile_kernels();

}  // namespace samewise::onednn
