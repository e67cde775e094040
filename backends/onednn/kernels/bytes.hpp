// The innermost loops of quantised networks. They read and write unsigned bytes, and requantise
// their sums in registers.
#pragma once

#include "kernels/tiles.hpp"

namespace samewise::onednn {

// A number becomes clamp(the nearest integer + zero, low, high). Ties go to even, and the number
// must be within the range of i32.
struct ByteRange {
  int16_t zero = 0;
  uint8_t low = 0, high = 255;
};

// Rows whose sums have the same terms: y[r][c] = range((start[c] + the terms) * factors[c] +
// offsets[c]), where the sum wraps. Without factors, y is that sum, as i32.
struct ByteRows {
  // What is given for each column is padded to a multiple of this.
  static constexpr int64_t column_padding = 64;

  int64_t rows = 0, first_column = 0, end_column = 0;
  const uint8_t* x = nullptr;
  void* y = nullptr;
  // Where each row starts: in words of x, or bytes for a depthwise filter; and in elements of y.
  const int64_t *x_rows = nullptr, *y_rows = nullptr;
  std::span<const Segment> segments = {};
  const int32_t* weights = nullptr;
  int64_t weight_stride = 0;  // Between panels, or the lines of a depthwise filter.
  // See gemm/remainders.hpp. Entry v is the distance from itself to those of vector v of the
  // columns, which end at the next vector's. Each is a line's number and a vector, in rising order.
  const int32_t* remainders = nullptr;
  const int32_t* start = nullptr;
  const float *factors = nullptr, *offsets = nullptr;
  ByteRange range;
  bool has_other_threads = false;

  // A product prefetches weights from this address on, and moves it this far for each term.
  uintptr_t ahead = 0;
  int64_t ahead_step = 0;

  // A depthwise filter has an even count of segments, one for each tap. One of length 0 reads
  // `padding` in place of x. A line has a word of taps for each column, and all that is given for
  // each column is in the order of `ByteKernels::depthwise_place`.
  const uint8_t* padding = nullptr;
};

// y = range(((a - a_zero) * a_scale + or * (b - b_zero) * b_scale) / scale), with each rounding.
struct ByteArithmetic {
  bool multiplies = false, uses_reciprocal = false;
  float a_zero, a_scale, b_zero, b_scale, scale;
  ByteRange range;
};

struct ByteKernels {
  using Product = void (*)(ByteRows&);

  int64_t lanes;
  // As in Arithmetic, on the same panels. The second is null without VNNI.
  Product pairs, quads = nullptr;
  // Quads with remainders. The second adds each even line to the next in 16 bits.
  Product trimmed_quads, trimmed_octets;
  // x is bytes for both. The second is null without VNNI.
  Product depthwise_pairs, depthwise_quads = nullptr;
  // `y` may be an operand.
  void (*combine)(const ByteArithmetic&, const uint8_t* a, const uint8_t* b, uint8_t* y,
                  int64_t count);
  void (*flip_signs)(const uint8_t* x, uint8_t* y, int64_t count);

  bool has_vnni() const { return depthwise_quads != nullptr; }
  // Bytes are widened within each 16 of a vector, so a depthwise filter's four vectors of sums
  // each have four columns of every 16.
  int64_t depthwise_place(int64_t column) const {
    const int64_t inside = column % (4 * lanes);
    return column - inside + inside / 4 % 4 * lanes + inside / 16 * 4 + inside % 4;
  }
};

const ByteKernels& byte_kernels();

// Words that have a byte of each of four runs, each XORed with `mask`.
inline void interleave_bytes(const std::array<const uint8_t*, 4>& runs, uint8_t mask, int64_t count,
                             uint8_t* words) {
  const uint8_t *a = runs[0], *b = runs[1], *c = runs[2], *d = runs[3];
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    words[4 * i] = a[i] ^ mask;
    words[4 * i + 1] = b[i] ^ mask;
    words[4 * i + 2] = c[i] ^ mask;
    words[4 * i + 3] = d[i] ^ mask;
  }
}

}  // namespace samewise::onednn
