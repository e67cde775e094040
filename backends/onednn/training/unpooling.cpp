// max_pool_grad and avg_pool_grad. Windows overlap, so a thread takes all those of some channels of
// one sample.
#include <samewise/sdk/layout.hpp>

#include "ops/pooling.hpp"
#include "training/loops.hpp"
#include "training/training.hpp"

namespace samewise::onednn {
namespace {

// All tensors have their channels last.
struct Unpool {
  std::array<PoolAxis, 3> axes;
  std::optional<View> x;  // For a maximum.
  View dy, dx;
  int64_t samples = 0, channels = 0;
  int64_t width = 0;  // The channels of one item.

  int64_t items() const { return samples * divide_up(channels, width); }

  void run_item(const Frame& frame, int64_t item, int64_t* taps) const {
    const int64_t first = item / samples * width;
    const int64_t sample_size = dx.count() / samples;
    const int64_t start = item % samples * sample_size + first;
    PoolWindow window{{},
                      frame.at<float>(dy) + item % samples * (dy.count() / samples) + first,
                      frame.at<float>(dx) + start,
                      std::min(width, channels - first)};
    for (int64_t row = 0; row < sample_size; row += channels) {
      std::fill_n(window.dx + row, window.channels, 0.0F);
    }
    for (const Reach& d : axes[0].reaches) {
      for (const Reach& h : axes[1].reaches) {
        for (const Reach& w : axes[2].reaches) {
          window.taps = list_taps(d, h, w, taps);
          if (!window.taps.empty() && x) {
            training_loops().feed_maximum(window, frame.at<float>(*x) + start);
          } else if (!window.taps.empty()) {
            const double count = static_cast<double>(d.counted) * static_cast<double>(h.counted) *
                                 static_cast<double>(w.counted);
            training_loops().feed_all(window, static_cast<float>(count));
          }
          window.dy += channels;
        }
      }
    }
  }

  std::span<const int64_t> list_taps(const Reach& d, const Reach& h, const Reach& w,
                                     int64_t* taps) const {
    size_t count = 0;
    for (int64_t i = 0; i < d.inside; ++i) {
      for (int64_t j = 0; j < h.inside; ++j) {
        const int64_t row = d.first + i * axes[0].step + h.first + j * axes[1].step + w.first;
        for (int64_t k = 0; k < w.inside; ++k) taps[count++] = row + k * axes[2].step;
      }
    }
    return {taps, count};
  }
};

}  // namespace

View lower_pool_grad(Plan& plan, const Node& node, const Views& in) {
  if (in.back().count() == 0 || sdk::element_count(node.output()) == 0) {
    return filled(plan, in[0].dtype, result_shape(node), 0);
  }
  const sdk::Layout layout(node.text("layout"));
  Ints order = {layout.outer};
  for (int i = 0; i < layout.spatial_rank; ++i) order.push_back(layout.spatial[i]);
  order.push_back(layout.channel);

  Unpool pool{.dy = working_copy(plan, in.back(), order),
              .dx = plan.allocate(SW_F32, result_shape(node), order)};
  Step step{.name = std::string(node.op_name()), .reads = {pool.dy}, .writes = {pool.dx}};
  if (node.op() == SW_OP_MAX_POOL_GRAD) {
    pool.x = working_copy(plan, in[0], order);
    step.reads.push_back(*pool.x);
  }
  int64_t most_taps = 1;
  for (int i = 0; i < layout.spatial_rank; ++i) {
    PoolAxis& axis = pool.axes[3 - layout.spatial_rank + i];
    axis = pool_axis(node, i, layout.spatial[i], pool.dx, pool.dy);
    most_taps *= std::ranges::max(axis.reaches, {}, &Reach::inside).inside;
  }
  pool.samples = pool.dx.shape[layout.outer];
  pool.channels = pool.dx.shape[layout.channel];
  constexpr int64_t line = SW_ALIGNMENT / sizeof(float);
  const int64_t cuts = divide_up(static_cast<int64_t>(plan.threads), pool.samples);
  pool.width = divide_up(pool.channels, cuts * line) * line;

  step.scratch_size = most_taps * int64_t{sizeof(int64_t)};
  step.run = [pool](const Frame& frame) {
    frame.for_each(pool.items(), 4 * pool.dx.count() / pool.items(),
                   [&](int64_t item, uint32_t worker) {
                     pool.run_item(frame, item, frame.scratch_of<int64_t>(worker));
                   });
  };
  plan.add(std::move(step));
  return converted(plan, pool.dx, in[0].dtype);
}

}  // namespace samewise::onednn
