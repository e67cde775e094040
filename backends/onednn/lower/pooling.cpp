// The pools and their gradients. oneDNN's max pooling ignores NaN, and gives the lowest float for
// -inf.
#include "kernels/training.hpp"
#include "kernels/widest.hpp"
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

    int64_t most_inside() const { return std::ranges::max(windows, {}, &AxisWindow::inside).inside; }
  };
  std::array<Axis, 3> axes;
  int64_t max_taps = 1;

  // `sliding` lists the node's spatial axes along which the window moves, counted from 0.
  PoolWindows(const Node& node, const Ints& sliding, const View& x, const View& y) {
    Axis* next = axes.end() - sliding.size();
    for (const int64_t i : sliding) {
      *next = axis_of(node, i, x, y);
      max_taps *= std::max<int64_t>(next++->most_inside(), 1);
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

  static double divisor(const AxisWindow& d, const AxisWindow& h, const AxisWindow& w) {
    return static_cast<double>(d.counted) * static_cast<double>(h.counted) *
           static_cast<double>(w.counted);
  }
};

// Divides by `divisor` times the element's own factor, if there are any.
template <class T>
void divide_sums(void* sums, int64_t count, double divisor, const double* factors) {
  T* y = static_cast<T*>(sums);
  if (factors == nullptr) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[i] /= static_cast<T>(divisor);
  } else {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[i] /= static_cast<T>(divisor * factors[i]);
  }
}

// For vectors that run along W. A padded row is split into as many phases as the stride, so that
// what one tap reads for all the windows is contiguous.
struct PhasedRow {
  int64_t low, stride, length;  // In positions. The length is that of a phase.
  std::vector<int64_t> taps;    // Where each reads for the first window.
  std::vector<double> counted;  // For each element of a row of averages.

  // Nothing if the padding would be most of it.
  static std::optional<PhasedRow> of(const Node& node, int64_t i, int64_t width) {
    const int64_t stride = node.ints("strides")[i];
    const int64_t low = node.ints("pad_low")[i];
    const int64_t padded = low + width + node.ints("pad_high")[i] + node.ints("overhang")[i];
    if (std::max(padded, stride) / 2 > width + 32) return std::nullopt;
    PhasedRow row{low, stride, divide_up(padded, stride)};
    for (int64_t tap = 0; tap < node.ints("window")[i]; ++tap) {
      const int64_t place = tap * node.ints("dilations")[i];
      row.taps.push_back(place % stride * row.length + place / stride);
    }
    return row;
  }
};

// x is [images, D, H, W, inner], where the window does not slide along the first and the last.
struct Pool : PoolWindows {
  View x, y, empty_window;
  int64_t image_size, width, inner;
  Reducers reducers;
  decltype(&divide_sums<float>) divide;  // Null for a maximum.
  std::optional<PhasedRow> phased = {};
  // Whether the rows of x that a row of windows covers are first combined into one.
  bool separates = false;

  int64_t list_bytes() const {
    return aligned_size((max_taps + (phased ? std::ssize(phased->taps) : 0)) * sizeof(void*));
  }
  int64_t row_bytes() const {
    return aligned_size((phased ? phased->stride * phased->length : width) * inner *
                        x.element_size());
  }
  // A list of taps, the combined row, and its phases.
  int64_t scratch_size() const { return list_bytes() + (phased ? 2 : separates ? 1 : 0) * row_bytes(); }

  void fill(const RunContext& ctx, std::byte* out, int64_t count) const {
    copy_tile(x.element_size(), ctx.at(empty_window), {0, 0}, out, {0, 1}, 1, count);
  }

  void run_rows(const RunContext& ctx, int64_t begin, int64_t end, std::byte* scratch) const {
    const int64_t size = x.element_size();
    auto* taps = reinterpret_cast<const void**>(scratch);
    std::byte* row = scratch + list_bytes();
    if (phased) fill(ctx, row, row_bytes() / size);
    const auto combine = [&](const std::byte* from, const AxisWindow& d, const AxisWindow& h,
                             const AxisWindow& w, std::byte* to, int64_t length) {
      int64_t count = 0;
      for_each_tap(d, h, w, [&](int64_t offset) { taps[count++] = from + offset * size; });
      count == 0 ? fill(ctx, to, length) : reducers.across(taps, count, to, length);
    };
    const int64_t heights = std::ssize(axes[1].windows);
    const int64_t depths = std::ssize(axes[0].windows);
    const AxisWindow one{0, 1, 1};
    for (int64_t index = begin; index < end; ++index) {
      const int64_t plane = index / heights;
      const AxisWindow& h = axes[1].windows[index - plane * heights];
      const AxisWindow& d = axes[0].windows[depths > 1 ? plane % depths : 0];
      const std::byte* image = ctx.at(x) + (depths > 1 ? plane / depths : plane) * image_size * size;
      std::byte* out = ctx.at(y) + index * std::ssize(axes[2].windows) * inner * size;
      if (phased) {
        combine(image, d, h, one, row + phased->low * inner * size, width * inner);
        slide(row, taps, out, divisor(d, h, one));
        continue;
      }
      if (separates) combine(image, d, h, one, row, width * inner);
      for (const AxisWindow& w : axes[2].windows) {
        separates ? combine(row, one, one, w, out, inner) : combine(image, d, h, w, out, inner);
        if (divide != nullptr) divide(out, inner, divisor(d, h, w), nullptr);
        out += inner * size;
      }
    }
  }

  void slide(std::byte* row, const void** taps, std::byte* out, double rows_counted) const {
    const int64_t size = x.element_size();
    const auto& [low, stride, length, places, counted] = *phased;
    std::byte* phases = stride > 1 ? row + row_bytes() : row;
    for (int64_t i = 0; i < inner && stride > 1; ++i) {
      copy_tile(size, row + i * size, {inner, stride * inner}, phases + i * size,
                {length * inner, inner}, stride, length);
    }
    for (size_t i = 0; i < places.size(); ++i) taps[i] = phases + places[i] * inner * size;
    const int64_t count = std::ssize(axes[2].windows) * inner;
    reducers.across(taps, std::ssize(places), out, count);
    if (divide != nullptr) divide(out, count, rows_counted, counted.data());
  }
};

// The axes outside and inside those that the window slides along. They stay where they lie, unless
// the rows are short and the channels are many.
std::pair<Ints, Ints> axes_around(const View& x, const Ints& slid, const Ints& shape, int64_t batch) {
  const Ints order = x.order();
  const auto is_slid = [&](int64_t axis) { return slid.contains(axis); };
  const Ints outside = Sizes(order.begin(), std::ranges::find_if(order, is_slid));
  const Ints others = without(order, slid);
  const Ints inside = without(others, outside);
  const Ints channels = without(others, {batch});
  const int64_t inner = sdk::element_count(picked(shape, inside));
  if (inner < 16 && inner * shape[slid.back()] < 48 &&
      sdk::element_count(picked(shape, channels)) >= 16) {
    return {{batch}, channels};
  }
  return {outside, inside};
}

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
          if (count != 0 && !x) training_loops().add_to_all_taps(window, static_cast<float>(divisor(d, h, w)));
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
  Ints sliding, slid_axes;
  for (int i = 0; i < layout.spatial_rank; ++i) {
    const int axis = layout.spatial[i];
    if (node.ints("window")[i] > 1 || node.ints("strides")[i] > 1 ||
        shape[axis] != in[0].shape[axis]) {
      sliding.push_back(i);
      slid_axes.push_back(axis);
    }
  }
  if (sliding.size() == 0) return in[0];
  const auto [outside, inside] = axes_around(in[0], slid_axes, shape, layout.outer);
  const Ints order = joined(joined(outside, slid_axes), inside);
  const View x = working_copy(plan, in[0], order);
  const View y = plan.allocate(x.dtype, shape, order);
  const bool averages = node.op() == SW_OP_AVG_POOL;
  const int64_t reduction = averages ? SW_REDUCE_SUM : SW_REDUCE_MAX;
  Pool pool{{node, sliding, x, y},
            x,
            y,
            identity(plan, reduction, x.dtype, {1}),
            x.count() / sdk::element_count(picked(shape, outside)),
            x.shape[slid_axes.back()],
            sdk::element_count(picked(shape, inside)),
            reducers_for(reduction, x.dtype),
            !averages           ? nullptr
            : x.dtype == SW_F64 ? widest<divide_sums<double>>()
                                : widest<divide_sums<float>>()};
  const std::vector<AxisWindow>& windows = pool.axes[2].windows;
  const int64_t row_size = std::ssize(windows) * pool.inner;
  if (pool.inner < 16 && x.count() != 0) pool.phased = PhasedRow::of(node, sliding.back(), pool.width);
  for (int64_t i = 0; i < row_size && averages && pool.phased; ++i) {
    pool.phased->counted.push_back(static_cast<double>(windows[i / pool.inner].counted));
  }
  // The loads and stores for a row of results, in the two ways.
  const int64_t across = pool.axes[2].most_inside();
  const int64_t down = pool.max_taps / std::max<int64_t>(across, 1);
  pool.separates = across > 0 && (down + 2) * pool.width + across * std::ssize(windows) <
                                     pool.max_taps * std::ssize(windows);
  const auto run = [pool, row_size](const RunContext& ctx) {
    parallel_ranges(ctx.threads, pool.y.count() / row_size, row_size * pool.max_taps,
                    [&](int64_t begin, int64_t end, uint32_t worker) {
                      pool.run_rows(ctx, begin, end, ctx.scratch_of(worker));
                    });
  };
  plan.add({.name = std::string(node.op_name()),
            .reads = {pool.x, pool.empty_window},
            .writes = {pool.y},
            .run = run,
            .scratch_size = pool.scratch_size()});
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
