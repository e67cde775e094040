// Depthwise convolutions whose window slides along each row of the result. They have the bits of
// their GEMM, which loads an x for each product.
#include <cmath>

#include "gemm/conv.hpp"
#include "gemm/job.hpp"

namespace samewise::onednn {
namespace {

constexpr size_t height_axis = 2;
constexpr size_t width_axis = 3;
// A run stays in the first-level cache for its chain.
constexpr int64_t run_elements = 4096;
// So small an x is still in the second-level cache.
constexpr int64_t cached_elements = 1 << 17;

class SlidingWorker {
 public:
  SlidingWorker(const GemmJob& job, const RunContext& ctx, uint32_t worker) : job_(job), ctx_(ctx) {
    if (job.code) terms_.emplace(*job.code, ctx, worker, Bytecode::tile_limit);
  }

  void run(int64_t image, int64_t h, int64_t begin, int64_t end) {
    const int64_t top = h * window_.row_stride - window_.pad_top;
    const int64_t skipped = std::clamp<int64_t>(-top, 0, window_.rows);
    const auto row_of = [&](const View& view) {
      return ctx_.at<float>(view) + image * view.strides[0] + h * view.strides[height_axis];
    };
    run_.rows = std::min(window_.rows, window_.height - top) - skipped;
    run_.x = ctx_.at<float>(gemm_.x) + image * gemm_.x.strides[0] +
             (run_.rows > 0 ? top + skipped : 0) * run_.x_pitch.row;
    run_.weights = ctx_.at<float>(gemm_.panels) + skipped * row_words_;
    run_.addend = gemm_.addend ? row_of(*gemm_.addend) : nullptr;
    run_.out = row_of(gemm_.y);
    run_.begin = begin;
    run_.end = end;
    window_.kernel(run_);
    if (!terms_) return;
    const int64_t together = run_.out_step == run_.channels ? end - begin : 1;
    for (int64_t w = begin; w < end; w += together) {
      job_.run_chain_in_place(*terms_, run_.out + w * run_.out_step, together * run_.channels);
    }
  }

 private:
  const GemmJob& job_;
  const RunContext& ctx_;
  const Gemm& gemm_ = job_.gemm;
  const SlidingWindow& window_ = *gemm_.window;
  int64_t row_words_ = gemm_.depth / window_.rows * tile_kernels().panel_width;
  bool prefetches_ = gemm_.x.count() > cached_elements&& window_.height > 1;
  SlidingRun run_{.x_pitch = {gemm_.x.strides.end()[-2], gemm_.x.strides.back()},
                  .rows_ahead = prefetches_ ? std::min(window_.row_stride, window_.rows) : 0,
                  .width = gemm_.x.shape.back(),
                  .pad = window_.pad_left,
                  .channels = gemm_.y.shape[column_axis],
                  .panel_stride = gemm_.panels.strides[1],
                  .bias = gemm_.bias ? ctx_.at<float>(*gemm_.bias) : nullptr,
                  .addend_step = gemm_.addend ? gemm_.addend->strides[width_axis] : 0,
                  .out_step = gemm_.y.strides[width_axis],
                  .clamp = gemm_.clamp.value_or(Bounds{-INFINITY, INFINITY})};
  std::optional<Registers> terms_;
};

}  // namespace

std::optional<SlidingWindow> sliding_window(const ConvGeometry& conv) {
  const SlidingKernel kernel = tile_kernels().sliding(conv.taps.back(), conv.strides.back());
  if (kernel == nullptr || conv.spatial_rank() > 2 || conv.output.back() < 4 ||
      sdk::element_count(conv.dilations) > 1) {
    return std::nullopt;
  }
  if (conv.spatial_rank() == 1) return SlidingWindow{kernel, conv.pad_low[0]};
  return SlidingWindow{.kernel = kernel,
                       .pad_left = conv.pad_low[1],
                       .pad_top = conv.pad_low[0],
                       .height = conv.input[2],
                       .rows = conv.taps[0],
                       .row_stride = conv.strides[0]};
}

void GemmJob::slide(const RunContext& ctx) const {
  const Ints& shape = gemm.y.shape;
  const int64_t height = shape[height_axis], width = shape[width_axis];
  const int64_t length = round_up(divide_up(run_elements, shape.back()), SlidingRun::positions);
  const int64_t across = divide_up(width, length);
  const auto run_items = [&](int64_t begin, int64_t end, uint32_t index) {
    SlidingWorker worker(*this, ctx, index);
    for (int64_t item = begin; item < end; ++item) {
      const int64_t row = item / across, first = item % across * length;
      worker.run(row / height, row % height, first, std::min(first + length, width));
    }
  };
  parallel_ranges(ctx.threads, shape[0] * height * across,
                  std::min(length, width) * shape.back() * gemm.depth / 4, run_items);
}

}  // namespace samewise::onednn
