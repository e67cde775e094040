// The loops of a product with packed weights. A panel holds a few neighbouring columns, side by
// side: [line, column] of words of codes, and [block, column] of scales and of zero points.
#pragma once

#include <array>
#include <cstdint>

namespace samewise::onednn {

struct CodePanel {
  // A block has a multiple of this many terms.
  static constexpr int64_t block_multiple = 16;

  int64_t bits, block, blocks;
  const uint32_t* codes;
  const void* scales;  // f32, or its upper half if `has_bf16_scales`.
  bool has_bf16_scales;
  const uint8_t* zero_points;  // Null if all are `zero_point`.
  int32_t zero_point;
};

// Rows of x, each as one or two planes of 8 bits. The second holds what the first rounded away. A
// plane is its quads, then a step and an offset for each block, in words.
struct Int8Rows {
  int32_t* first;
  int64_t count, planes;

  static int64_t words_each(const CodePanel& w) { return w.blocks * (w.block / 4 + 2); }
};

struct PackedKernels {
  int64_t panel_width;
  // Rounds one row, for any panel that is laid out like `w`.
  void (*round_row)(const float* x, const CodePanel& w, int32_t* row, int64_t planes);
  // out[r * stride + c] = row r of x times column c, for the first `columns`.
  using Product = void (*)(const Int8Rows& x, const CodePanel& w, float* out, int64_t stride,
                           int64_t columns);
  // By bits / 4. It is null for 8 bits without VNNI, where pairs of products saturate.
  std::array<Product, 3> multiply;
  // out[(k - first) * stride + c] = weight k of column c. Both ends are multiples of 16.
  void (*widen)(const CodePanel& w, int64_t first, int64_t end, float* out, int64_t stride);
};

const PackedKernels& packed_kernels();

}  // namespace samewise::onednn
