// max_pool and avg_pool.
#include "ops/ops.hpp"

namespace samewise::cuda {

using sdk::Layout;

namespace {

// Nothing if a position in the padded input might not fit 31 bits.
std::optional<FloatPoolArguments> as_float_task(const PoolArguments& pool) {
  FloatPoolArguments task{.averages = pool.averages, .counts_padding = pool.counts_padding};
  for (int i = 0; i < 5; ++i) {
    PoolAxis& axis = task.axes[i];
    axis = {divisor_of(std::max<int64_t>(pool.y.strides[i], 1)), divisor_of(pool.y.sizes[i]),
            static_cast<int32_t>(pool.x.sizes[i]), static_cast<int32_t>(pool.x.strides[i])};
    if (i < 2) continue;
    const Window& window = pool.window;
    for (const auto& [field, values] : {std::pair(&axis.taps, window.taps),
                                        {&axis.step, window.strides},
                                        {&axis.dilation, window.dilations},
                                        {&axis.pad_low, window.pad_low},
                                        {&axis.pad_high, window.pad_high}}) {
      if (values[i - 2] > 1 << 14 || axis.size > 1 << 30) return std::nullopt;
      *field = static_cast<int32_t>(values[i - 2]);
    }
  }
  return task;
}

}  // namespace

Axes axes_of(const Layout& layout, const View& view) {
  Axes axes{};
  std::ranges::copy(layout.canonical(view.shape, 1), axes.sizes);
  std::ranges::copy(layout.canonical(view.strides, 0), axes.strides);
  return axes;
}

Window window_of(const Node& node, const Ints& taps) {
  const sdk::Windows windows(node);
  Window window{};
  std::ranges::copy(sdk::Windows::triple(taps, 1), window.taps);
  std::ranges::copy(windows.strides, window.strides);
  std::ranges::copy(windows.dilations, window.dilations);
  std::ranges::copy(windows.pad_low, window.pad_low);
  std::ranges::copy(windows.pad_high, window.pad_high);
  return window;
}

void lower_pool(Builder& b, const Node& node) {
  const Layout layout(node.text("layout"));
  const View x = b.view(b[node.input(0)]);
  const View y = b.allocate(x.dtype, shape_of(node.output()), x.order());
  const bool averages = node.op() == SW_OP_AVG_POOL;
  const PoolArguments task{.x = axes_of(layout, x),
                           .y = axes_of(layout, y),
                           .window = window_of(node, node.ints("window")),
                           .type = x.dtype,
                           .averages = averages,
                           .counts_padding = averages && node.flag("count_padding")};
  const bool is_fast =
      widens_to_f32(x.dtype) && fits_32_bits(x) && fits_32_bits(y) &&
      (!averages || sdk::element_count(node.ints("window")) <= max_terms_per_thread);
  const std::optional<FloatPoolArguments> fast = is_fast ? as_float_task(task) : std::nullopt;
  if (!fast) {
    b.launch(task, y.count(), {x, y});
  } else if (has_vectors_along(x, layout.channel) && has_vectors_along(y, layout.channel)) {
    b.launch(*fast, y.count() / vector_width, {x, y}, variant_of(x.dtype, 1));
  } else {
    b.launch(*fast, y.count(), {x, y}, variant_of(x.dtype, 0));
  }
  b.define(node.output(), y);
}

}  // namespace samewise::cuda
