// A product that packs neither operand, in f32 or f64. Its vectors run along the rows of b, which
// may lie anywhere and overlap, as the taps of a convolution do.
#pragma once

#include "kernels/walk.hpp"

namespace samewise::onednn {

// c[m][n] is, or gains, the sum over k of a[m][k] * b[b_offsets[k] + n].
struct RowProduct {
  const void* a;
  Pitch a_pitch;
  const void* b;
  const int64_t* b_offsets;
  void* c;
  int64_t c_pitch;
  int64_t rows, columns, depth;
  bool adds = false;
};

void multiply_row_product(sw_dtype dtype, const RowProduct& product);

}  // namespace samewise::onednn
