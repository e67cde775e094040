// max_pool and avg_pool. oneDNN's max pooling ignores NaN, and gives the lowest float for -inf.
#include "ops/pooling.hpp"

#include <samewise/sdk/layout.hpp>

namespace samewise::onednn {
namespace {

// The axes that the window does not slide along lie innermost, and are the vector.
struct Pool {
  std::array<PoolAxis, 3> axes;
  int64_t batch_stride = 0, inner = 1, most_taps = 1;
  bool averages;
  Folds folds;
  View x, y, empty_window;

  void run_row(const Frame& frame, int64_t row, const void** taps) const {
    const int64_t size = x.element_size();
    const int64_t heights = std::ssize(axes[1].reaches);
    const int64_t depths = std::ssize(axes[0].reaches);
    const Reach& h = axes[1].reaches[row % heights];
    const Reach& d = axes[0].reaches[row / heights % depths];
    const std::byte* image = frame.at(x) + row / heights / depths * batch_stride * size;
    std::byte* out = frame.at(y) + row * std::ssize(axes[2].reaches) * inner * size;
    for (const Reach& w : axes[2].reaches) {
      int64_t count = 0;
      for (int64_t i = 0; i < d.inside; ++i) {
        for (int64_t j = 0; j < h.inside; ++j) {
          const int64_t start = d.first + i * axes[0].step + h.first + j * axes[1].step + w.first;
          for (int64_t k = 0; k < w.inside; ++k) {
            taps[count++] = image + (start + k * axes[2].step) * size;
          }
        }
      }
      if (count == 0) {
        copy_tile(size, frame.at(empty_window), {0, 0}, out, {0, 1}, 1, inner);
      } else {
        folds.across(taps, count, out, inner);
      }
      if (averages) {
        divide(reinterpret_cast<float*>(out), static_cast<double>(d.counted) *
                                                  static_cast<double>(h.counted) *
                                                  static_cast<double>(w.counted));
      }
      out += inner * size;
    }
  }

  void divide(float* sums, double count) const {
    const auto divisor = static_cast<float>(count);
#pragma omp simd
    for (int64_t i = 0; i < inner; ++i) sums[i] /= divisor;
  }
};

}  // namespace

PoolAxis pool_axis(const Node& node, int i, int64_t axis, const View& x, const View& y) {
  const int64_t taps = node.ints("window")[i];
  const int64_t dilation = node.ints("dilations")[i];
  const bool counts_padding = node.has("count_padding") && node.flag("count_padding");
  PoolAxis result{{}, dilation < x.shape[axis] ? dilation * x.strides[axis] : 0};
  for (int64_t position = 0; position < y.shape[axis]; ++position) {
    const int64_t start = position * node.ints("strides")[i] - node.ints("pad_low")[i];
    const auto taps_before = [&](int64_t end) {
      return end <= start ? 0 : std::min(taps, (end - start - 1) / dilation + 1);
    };
    const int64_t skipped = taps_before(0);
    const int64_t inside = taps_before(x.shape[axis]) - skipped;
    result.reaches.push_back(
        {inside == 0 ? 0 : (start + skipped * dilation) * x.strides[axis], inside,
         counts_padding ? taps_before(x.shape[axis] + node.ints("pad_high")[i]) : inside});
  }
  return result;
}

View lower_pool(Plan& plan, const Node& node, const Views& in) {
  const sdk::Layout layout(node.text("layout"));
  const Ints shape = result_shape(node);
  Ints order = {layout.outer};
  std::vector<int> sliding;
  for (int i = 0; i < layout.spatial_rank; ++i) {
    const int axis = layout.spatial[i];
    if (node.ints("window")[i] > 1 || node.ints("strides")[i] > 1 ||
        shape[axis] != in[0].shape[axis]) {
      sliding.push_back(i);
      order.push_back(axis);
    }
  }
  Pool pool{.averages = node.op() == SW_OP_AVG_POOL};
  for (const int64_t axis : in[0].order()) {
    if (std::ranges::count(order, axis) != 0) continue;
    order.push_back(axis);
    pool.inner *= shape[axis];
  }
  pool.x = working_copy(plan, in[0], order);
  pool.y = plan.allocate(pool.x.dtype, shape, order);
  pool.batch_stride = pool.x.strides[layout.outer];
  for (size_t k = 0; k < sliding.size(); ++k) {
    PoolAxis& axis = pool.axes[3 - sliding.size() + k];
    axis = pool_axis(node, sliding[k], layout.spatial[sliding[k]], pool.x, pool.y);
    pool.most_taps *= std::ranges::max(axis.reaches, {}, &Reach::inside).inside;
  }
  const int64_t reduction = pool.averages ? SW_REDUCE_SUM : SW_REDUCE_MAX;
  pool.folds = folds_for(reduction, pool.x.dtype);
  pool.empty_window = identity(plan, reduction, pool.x.dtype, {1});

  const auto run = [pool](const Frame& frame) {
    const int64_t row_size = std::ssize(pool.axes[2].reaches) * pool.inner;
    frame.for_each(pool.y.count() / row_size, row_size * pool.most_taps,
                   [&](int64_t row, uint32_t worker) {
                     pool.run_row(frame, row, frame.scratch_of<const void*>(worker));
                   });
  };
  plan.add({.name = std::string(node.op_name()),
            .reads = {pool.x, pool.empty_window},
            .writes = {pool.y},
            .run = run,
            .scratch_size = pool.most_taps * int64_t{sizeof(void*)}});
  return converted(plan, pool.y, in[0].dtype);
}

}  // namespace samewise::onednn
