// The vector loops of training. Tensors are rows of channels, and a vector runs along the channels.
#pragma once

#include <cstdint>
#include <span>

namespace samewise::onednn {

// Consecutive rows. Each pointer that comes with it is to the first of them, or to one number for
// each channel.
struct RowBlock {
  int64_t rows, channels;
};

// z = (x - mean) * reciprocal.
struct ChannelStatistics {
  const float* mean;
  const float* reciprocal;
};

// y = (z + residue) * scale + bias, then plus the addend, if any, and then perhaps relu.
struct NormOutput {
  const float* residue;
  const float* scale;
  const float* bias;
  const float* addend;
  bool has_relu;
};

// If there is a gate, dy is first changed as by NormGradPrologue, and written to `gated`.
struct NormGradInput {
  const float* dy;
  const float* addend;
  const float* gate;
  float* gated;
};

// dx = (dy - mean_dy - z * mean_dy_z) * slope.
struct NormSlopes {
  const float* mean_dy;
  const float* mean_dy_z;
  const float* slope;
};

// One window of a pool: the offsets of its taps in x and dx.
struct PoolWindow {
  std::span<const int64_t> taps;
  const float* dy;
  float* dx;
  int64_t channels;
};

// out[f][c] is, or gains, the sum over `depth` of the products of filter f and column c.
struct OuterBlock {
  static constexpr int64_t strip = 4;
  static constexpr int panel_vectors = 3;

  int64_t filters, columns;  // Whole strips, and whole vectors.
  float* panels;             // [panel][depth][column]
  float* strips;             // [strip][depth][filter]
  float* out;
  int64_t out_stride;
  int64_t depth = 0;
  bool adds = false;
};

struct TrainingLoops {
  // Writes a rough mean, and the sums of the deviations from it and of their squares.
  void (*moments)(RowBlock, const float* x, float* mean, float* sums, float* squares);
  void (*normalise)(RowBlock, ChannelStatistics, const NormOutput&, const float* x, float* y);
  // Writes the sums of dy and of dy * z.
  void (*gradient_sums)(RowBlock, ChannelStatistics, const NormGradInput&, const float* x,
                        float* sums, float* products);
  void (*norm_gradient)(RowBlock, ChannelStatistics, const NormSlopes&, const float* x,
                        const float* dy, float* dx);
  // These add to dx.
  void (*add_to_maximum)(const PoolWindow&, const float* x);
  void (*add_to_all_taps)(const PoolWindow&, float divisor);

  int64_t lanes;
  void (*pack_strips)(const OuterBlock&, const float* first_row, int64_t row_stride);
  // Fills `count` columns from `first` on. A null row holds zeros.
  void (*pack_panels)(const OuterBlock&, const float* const* rows, int64_t first, int64_t count);
  void (*multiply_block)(const OuterBlock&);
};

const TrainingLoops& training_loops();

}  // namespace samewise::onednn
