// The backend's own GEMM, for matmul and convolution. Both are rows of x, read in place, times
// packed panels of weights. No code is generated, so a new shape is cheap to compile.
#pragma once

#include "gemm/panels.hpp"

namespace samewise::onednn {

// A result is [N, D, H, W, group, column]. The first four axes number its rows.
constexpr size_t row_axes = 4;
constexpr size_t group_axis = 4;
constexpr size_t column_axis = 5;
using RowIndex = std::array<int64_t, row_axes>;

// A box of rows whose sums have the same terms. The borders of a convolution are regions of their
// own, so its padding is neither written out nor multiplied.
struct Region {
  RowIndex size;
  RowIndex first = {};           // Its place in the result,
  RowIndex step = {1, 1, 1, 1};  // and the steps between its rows there.
  int64_t x_start = 0;           // Likewise in x, in words.
  RowIndex x_strides = {};
  std::vector<Segment> segments = {};

  int64_t rows() const { return size[0] * size[1] * size[2] * size[3]; }
  // Where some of its rows start: in x, or in a tensor that has the result's axes.
  void x_offsets(int64_t first_row, int64_t count, int64_t* offsets) const;
  void offsets_in(const View& view, int64_t first_row, int64_t count, int64_t* offsets) const;
};

// Of a depthwise convolution in one or two dimensions.
struct SlidingWindow {
  SlidingKernel kernel;
  int64_t pad_left, pad_top = 0;
  int64_t height = 1;  // Of x.
  int64_t rows = 1, row_stride = 1;
};

struct Gemm {
  Arithmetic arithmetic;
  View x;
  int64_t x_group_stride = 0;  // In words.
  int64_t depth = 0;           // The lines of a panel that hold weights.
  std::vector<Region> regions = {};
  View panels = {};  // If they are of one group, the groups' columns lie side by side.
  // These have the result's axes, and their columns are contiguous.
  View y = {};
  std::optional<View> bias = {}, addend = {};
  std::optional<Bounds> clamp = {};
  std::optional<View> slopes = {};           // For each channel, and a stripe of padding.
  std::optional<SlidingWindow> window = {};  // A faster way to the same bits.
};

inline bool has_contiguous_columns(const View& view) {
  return view.shape.back() == 1 || view.strides.back() == 1;
}

// [batch, M, K] times the panels of [batch, K, N], into `y`.
Gemm matmul_gemm(Plan& plan, Arithmetic arithmetic, const View& a, const View& panels,
                 const View& y, const Epilogue& epilogue);

// The shift as a bias for a result of that shape, with an entry for each column or each channel.
std::optional<View> bias_of(Plan& plan, const std::vector<double>& shift, const Ints& shape);

void add_gemm(Plan& plan, std::string name, Gemm gemm);

}  // namespace samewise::onednn
