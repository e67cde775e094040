// The gradients of the pools.
#include "kernels/training.hpp"
#include "lower/pool_windows.hpp"

namespace samewise::onednn {
namespace {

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
          if (count != 0 && !x)
            training_loops().add_to_all_taps(window, static_cast<float>(divisor(d, h, w)));
          window.dy += channels;
        }
      }
    }
  }
};

}  // namespace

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
