// The gradient of a convolution's weights: dw[filter][tap, channel] sums, over all positions, the
// outer products of dy and the window of x. With AVX2, oneDNN's kernels for this are much slower
// than its others.
#include <numeric>

#include "gemm/conv.hpp"
#include "kernels/training.hpp"

namespace samewise::onednn {
namespace {

// A panel of a chunk stays in the first-level cache, and a block's operands in the second.
constexpr int64_t chunk_positions = 192;
constexpr int64_t max_filters = 256;
constexpr int64_t max_columns = 288;

// Blocks of about equal size, each a multiple of `unit`.
int64_t block_size(int64_t count, int64_t most, int64_t unit) {
  return round_up(divide_up(count, divide_up(count, most)), unit);
}

// A place along D, H and W.
using Index3 = std::array<int64_t, 3>;

// An item is a block of dw, summed over one share of the positions.
class OuterProducts {
 public:
  OuterProducts(Plan& plan, const ConvGeometry& conv, const View& x, const View& dy)
      : x_(x), dy_(dy), channels_(conv.input[1]), filters_(conv.output[1]) {
    for (int64_t i = 0; i < conv.spatial_rank(); ++i) {
      const int64_t axis = 3 - conv.spatial_rank() + i;
      axes_[axis] = {conv.input[2 + i], conv.output[2 + i], conv.taps[i],    conv.strides[i],
                     conv.dilations[i], conv.pad_low[i],    x.strides[2 + i]};
    }
    columns_ = sdk::element_count(conv.taps) * channels_;
    positions_ = dy.count() / filters_;
    block_filters_ = block_size(filters_, max_filters, OuterBlock::strip);
    block_columns_ =
        block_size(columns_, max_columns, OuterBlock::panel_vectors * training_loops().lanes);
    blocks_ = divide_up(filters_, block_filters_) * divide_up(columns_, block_columns_);
    // Few blocks would leave threads idle. Each further share costs a copy of dw, which is small.
    const auto threads = static_cast<int64_t>(plan.threads);
    shares_ = blocks_ >= 8 * threads ? 1 : threads / std::gcd(threads, blocks_);
    shares_ = std::min(shares_, divide_up(positions_, chunk_positions));
    sums = plan.allocate(SW_F32, {shares_, filters_, columns_});
  }

  int64_t scratch_size() const {
    return chunk_positions * (block_filters_ + block_columns_) * int64_t{sizeof(float)};
  }

  void run(const RunContext& ctx) const {
    ctx.for_each(blocks_ * shares_, positions_ / shares_ * block_filters_,
                 [&](int64_t item, uint32_t worker) {
                   run_item(ctx, item / shares_, item % shares_, ctx.scratch_of<float>(worker));
                 });
    if (shares_ == 1) return;
    ctx.for_each(filters_, shares_ * columns_, [&](int64_t filter, uint32_t) {
      float* total = ctx.at<float>(sums) + filter * columns_;
      for (int64_t share = 1; share < shares_; ++share) {
        const float* part = total + share * sums.strides[0];
#pragma omp simd
        for (int64_t i = 0; i < columns_; ++i) total[i] += part[i];
      }
    });
  }

  View sums;  // [share, filter, column]. The first share ends up with the total.

 private:
  struct Axis {
    int64_t input = 1, output = 1, taps = 1, stride = 1, dilation = 1, pad = 0, x_stride = 0;
  };

  void run_item(const RunContext& ctx, int64_t index, int64_t share, float* scratch) const {
    const int64_t across = divide_up(columns_, block_columns_);
    const int64_t filter = index / across * block_filters_;
    const int64_t column = index % across * block_columns_;
    OuterBlock block{.filters = std::min(block_filters_, filters_ - filter),
                     .columns = std::min(block_columns_, columns_ - column),
                     .panels = scratch,
                     .strips = scratch + chunk_positions * block_columns_,
                     .out = ctx.at<float>(sums) + (share * filters_ + filter) * columns_ + column,
                     .out_stride = columns_};
    const int64_t begin = positions_ * share / shares_;
    const int64_t end = positions_ * (share + 1) / shares_;
    const int64_t step = block_size(end - begin, chunk_positions, 1);
    for (int64_t first = begin; first < end; first += step) {
      block.depth = std::min(step, end - first);
      block.adds = first != begin;
      training_loops().pack_strips(block, ctx.at<float>(dy_) + first * filters_ + filter, filters_);
      pack_windows(ctx.at<float>(x_), block, first, column);
      training_loops().multiply_block(block);
    }
  }

  // A tap at a time, each with a list of the rows of x that it meets.
  void pack_windows(const float* x, const OuterBlock& block, int64_t first, int64_t column) const {
    std::array<const float*, chunk_positions> rows{};
    for (int64_t done = 0; done < block.columns;) {
      const int64_t channel = (column + done) % channels_;
      const int64_t count = std::min(channels_ - channel, block.columns - done);
      list_rows(x + channel, (column + done) / channels_, first,
                std::span(rows).first(block.depth));
      training_loops().pack_panels(block, rows.data(), done, count);
      done += count;
    }
  }

  // Null for padding.
  void list_rows(const float* x, int64_t tap, int64_t position,
                 std::span<const float*> rows) const {
    Index3 place{};
    Index3 reach{};
    for (size_t i = 3; i-- > 0; position /= axes_[i].output, tap /= axes_[i].taps) {
      place[i] = position % axes_[i].output;
      reach[i] = tap % axes_[i].taps * axes_[i].dilation - axes_[i].pad;
    }
    int64_t sample = position;
    for (const float*& row : rows) {
      int64_t offset = sample * x_.strides[0];
      bool inside = true;
      for (size_t i = 0; i < 3; ++i) {
        const int64_t at = place[i] * axes_[i].stride + reach[i];
        inside = inside && at >= 0 && at < axes_[i].input;
        offset += inside ? at * axes_[i].x_stride : 0;
      }
      row = inside ? x + offset : nullptr;
      size_t axis = 3;
      for (; axis > 0 && ++place[axis - 1] == axes_[axis - 1].output; --axis) place[axis - 1] = 0;
      if (axis == 0) ++sample;
    }
  }

  View x_, dy_;
  std::array<Axis, 3> axes_;
  int64_t channels_, filters_, columns_, positions_;
  int64_t block_filters_, block_columns_, blocks_, shares_;
};

}  // namespace

bool suits_own_weight_grad(const ConvGeometry& conv) {
  constexpr int64_t avx2_lanes = 8;
  return training_loops().lanes == avx2_lanes && conv.groups == 1 &&
         conv.input[1] % avx2_lanes == 0 && conv.output[1] % OuterBlock::strip == 0;
}

View own_weight_grad(Plan& plan, const ConvGeometry& conv, const View& x, const View& dy) {
  const auto job = std::make_shared<const OuterProducts>(plan, conv, x, dy);
  plan.add({.name = "conv_weight_grad",
            .reads = {x, dy},
            .writes = {job->sums},
            .run = [job](const RunContext& ctx) { job->run(ctx); },
            .scratch_size = job->scratch_size()});
  const Ints shape = joined(joined({1, conv.output[1]}, conv.taps), {conv.input[1]});
  Ints axes = row_major(std::ssize(shape));
  std::rotate(axes.begin() + 2, axes.end() - 1, axes.end());
  return job->sums.narrowed(0, 0, 1).reshaped(shape).value().permuted(axes);
}

}  // namespace samewise::onednn
