// The pools and their gradients. oneDNN's max pooling ignores NaN, and gives the lowest float for
// -inf.
#include "kernels/training.hpp"
#include "lower/ops.hpp"

namespace samewise::onednn {
namespace {

// The taps of one window along one axis.
struct AxisWindow {
  int64_t first;    // The offset in x of the first that lies inside it.
  int64_t inside;   // How many do.
  int64_t counted;  // How many an average divides by.
};

// Where a pool's windows lie along D, H and W.
struct PoolWindows {
  struct Axis {
    std::vector<AxisWindow> windows = {{0, 1, 1}};  // For each output position.
    int64_t step = 0;                               // Between two taps.
  };
  std::array<Axis, 3> axes;
  int64_t max_taps = 1;

  // `sliding` lists the node's spatial axes along which the window moves, counted from 0.
  PoolWindows(const Node& node, const Ints& sliding, const View& x, const View& y) {
    Axis* next = axes.end() - sliding.size();
    for (const int64_t i : sliding) {
      *next = axis_of(node, i, x, y);
      max_taps *= std::ranges::max(next++->windows, {}, &AxisWindow::inside).inside;
    }
  }

  static Axis axis_of(const Node& node, int64_t i, const View& x, const View& y) {
    const int64_t axis = sdk::Layout(node.text("layout")).spatial[i];
    const int64_t taps = node.ints("window")[i];
    const int64_t dilation = node.ints("dilations")[i];
    const bool counts_padding = node.has("count_padding") && node.flag("count_padding");
    Axis result{{}, dilation < x.shape[axis] ? dilation * x.strides[axis] : 0};
    for (int64_t position = 0; position < y.shape[axis]; ++position) {
      const int64_t start = position * node.ints("strides")[i] - node.ints("pad_low")[i];
      const auto taps_before = [&](int64_t end) {
        return end <= start ? 0 : std::min(taps, (end - start - 1) / dilation + 1);
      };
      const int64_t skipped = taps_before(0);
      const int64_t inside = taps_before(x.shape[axis]) - skipped;
      result.windows.push_back(
          {inside == 0 ? 0 : (start + skipped * dilation) * x.strides[axis], inside,
           counts_padding ? taps_before(x.shape[axis] + node.ints("pad_high")[i]) : inside});
    }
    return result;
  }

  // Calls visit(offset in x) for each tap that lies inside x.
  template <class Visit>
  void for_each_tap(const AxisWindow& d, const AxisWindow& h, const AxisWindow& w,
                    const Visit& visit) const {
    for (int64_t i = 0; i < d.inside; ++i) {
      for (int64_t j = 0; j < h.inside; ++j) {
        const int64_t start = d.first + i * axes[0].step + h.first + j * axes[1].step + w.first;
        for (int64_t k = 0; k < w.inside; ++k) visit(start + k * axes[2].step);
      }
    }
  }

  static float divisor(const AxisWindow& d, const AxisWindow& h, const AxisWindow& w) {
    return static_cast<float>(static_cast<double>(d.counted) * static_cast<double>(h.counted) *
                              static_cast<double>(w.counted));
  }
};

// The axes that the window does not slide along lie innermost, and are the vector.
struct Pool : PoolWindows {
  View x, y, empty_window;
  int64_t batch_stride, inner;
  bool averages;
  Reducers reducers;

  void run_row(const RunContext& ctx, int64_t row, const void** taps) const {
    const int64_t size = x.element_size();
    const int64_t heights = std::ssize(axes[1].windows);
    const int64_t depths = std::ssize(axes[0].windows);
    const AxisWindow& h = axes[1].windows[row % heights];
    const AxisWindow& d = axes[0].windows[row / heights % depths];
    const std::byte* image = ctx.at(x) + row / heights / depths * batch_stride * size;
    std::byte* out = ctx.at(y) + row * std::ssize(axes[2].windows) * inner * size;
    for (const AxisWindow& w : axes[2].windows) {
      int64_t count = 0;
      for_each_tap(d, h, w, [&](int64_t offset) { taps[count++] = image + offset * size; });
      if (count == 0) {
        copy_tile(size, ctx.at(empty_window), {0, 0}, out, {0, 1}, 1, inner);
      } else {
        reducers.across(taps, count, out, inner);
      }
      if (averages) divide(reinterpret_cast<float*>(out), divisor(d, h, w));
      out += inner * size;
    }
  }

  void divide(float* sums, float count) const {
#pragma omp simd
    for (int64_t i = 0; i < inner; ++i) sums[i] /= count;
  }
};

// Windows overlap, so a thread takes all those of some channels of one sample. The channels are
// last.
struct PoolGradient : PoolWindows {
  View dy, dx;
  std::optional<View> x;  // For a maximum.
  int64_t samples, channels;
  int64_t width;  // The channels of one item.

  int64_t items() const { return samples * divide_up(channels, width); }

  void run_item(const RunContext& ctx, int64_t item, int64_t* taps) const {
    const int64_t first = item / samples * width;
    const int64_t sample_size = dx.count() / samples;
    const int64_t start = item % samples * sample_size + first;
    PoolWindow window{{},
                      ctx.at<float>(dy) + item % samples * (dy.count() / samples) + first,
                      ctx.at<float>(dx) + start,
                      std::min(width, channels - first)};
    for (int64_t row = 0; row < sample_size; row += channels) {
      std::fill_n(window.dx + row, window.channels, 0.0F);
    }
    for (const AxisWindow& d : axes[0].windows) {
      for (const AxisWindow& h : axes[1].windows) {
        for (const AxisWindow& w : axes[2].windows) {
          size_t count = 0;
          for_each_tap(d, h, w, [&](int64_t offset) { taps[count++] = offset; });
          window.taps = {taps, count};
          if (count != 0 && x) training_loops().add_to_maximum(window, ctx.at<float>(*x) + start);
          if (count != 0 && !x) training_loops().add_to_all_taps(window, divisor(d, h, w));
          window.dy += channels;
        }
      }
    }
  }
};

}  // namespace

View lower_pool(Plan& plan, const Node& node, const Views& in) {
  const sdk::Layout layout(node.text("layout"));
  const Ints shape = result_shape(node);
  Ints order = {layout.outer};
  Ints sliding;
  for (int i = 0; i < layout.spatial_rank; ++i) {
    const int axis = layout.spatial[i];
    if (node.ints("window")[i] > 1 || node.ints("strides")[i] > 1 ||
        shape[axis] != in[0].shape[axis]) {
      sliding.push_back(i);
      order.push_back(axis);
    }
  }
  const Ints inner_axes = without(in[0].order(), order);
  order = joined(order, inner_axes);
  const View x = working_copy(plan, in[0], order);
  const View y = plan.allocate(x.dtype, shape, order);
  const bool averages = node.op() == SW_OP_AVG_POOL;
  const int64_t reduction = averages ? SW_REDUCE_SUM : SW_REDUCE_MAX;
  const Pool pool{{node, sliding, x, y},
                  x,
                  y,
                  identity(plan, reduction, x.dtype, {1}),
                  x.strides[layout.outer],
                  sdk::element_count(picked(shape, inner_axes)),
                  averages,
                  reducers_for(reduction, x.dtype)};
  const auto run = [pool](const RunContext& ctx) {
    const int64_t row_size = std::ssize(pool.axes[2].windows) * pool.inner;
    ctx.for_each(pool.y.count() / row_size, row_size * pool.max_taps,
                 [&](int64_t row, uint32_t worker) {
                   pool.run_row(ctx, row, ctx.scratch_of<const void*>(worker));
                 });
  };
  plan.add({.name = std::string(node.op_name()),
            .reads = {pool.x, pool.empty_window},
            .writes = {pool.y},
            .run = run,
            .scratch_size = pool.max_taps * int64_t{sizeof(void*)}});
  return converted(plan, pool.y, in[0].dtype);
}

View lower_pool_grad(Plan& plan, const Node& node, const Views& in) {
  if (in.back().count() == 0) return filled(plan, in[0].dtype, result_shape(node), 0);
  const sdk::Layout layout(node.text("layout"));
  const Ints order = sdk::channels_last(layout);
  const View dy = working_copy(plan, in.back(), order);
  const View dx = plan.allocate(SW_F32, result_shape(node), order);
  Step step{.name = std::string(node.op_name()), .reads = {dy}, .writes = {dx}};
  std::optional<View> x;
  if (node.op() == SW_OP_MAX_POOL_GRAD)
    step.reads.push_back(x.emplace(working_copy(plan, in[0], order)));
  const int64_t samples = dx.shape[layout.outer];
  const int64_t channels = dx.shape[layout.channel];
  constexpr int64_t line = SW_ALIGNMENT / sizeof(float);
  const int64_t cuts = divide_up(static_cast<int64_t>(plan.threads), samples);
  const int64_t width = divide_up(channels, cuts * line) * line;
  const PoolGradient pool{
      {node, row_major(layout.spatial_rank), dx, dy}, dy, dx, x, samples, channels, width};
  step.scratch_size = pool.max_taps * int64_t{sizeof(int64_t)};
  step.run = [pool](const RunContext& ctx) {
    ctx.for_each(pool.items(), 4 * pool.dx.count() / pool.items(),
                 [&](int64_t item, uint32_t worker) {
                   pool.run_item(ctx, item, ctx.scratch_of<int64_t>(worker));
                 });
  };
  plan.add(std::move(step));
  return converted(plan, pool.dx, in[0].dtype);
}

}  // namespace samewise::onednn
