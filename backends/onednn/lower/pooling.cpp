// The pools. oneDNN's max pooling ignores NaN, and gives the lowest float for -inf.
#include "kernels/widest.hpp"
#include "lower/pool_windows.hpp"

namespace samewise::onednn {
namespace {

// Divides by `divisor` times the element's own factor, if there are any.
template <class T>
void divide_sums(void* sums, int64_t count, double divisor, const float* factors) {
  T* y = static_cast<T*>(sums);
  const auto common = static_cast<T>(divisor);
  if (factors == nullptr) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[i] /= common;
  } else {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[i] /= common * factors[i];
  }
}

// For vectors that run along W. Some padded rows, end to end, are split into as many phases as the
// stride, so that what one tap reads for all their windows is contiguous.
struct PhasedRows {
  int64_t rows, low, stride;
  int64_t length;              // The positions of one row in a phase. The first are windows.
  std::vector<int64_t> taps;   // Where each reads for the first window.
  std::vector<float> counted;  // For each element of a phase, if the pool averages.

  // Nothing if a row would be mostly padding.
  static std::optional<PhasedRows> of(const Node& node, int64_t i, int64_t width, int64_t inner) {
    const int64_t stride = node.ints("strides")[i];
    const int64_t low = node.ints("pad_low")[i];
    const int64_t padded = low + width + node.ints("pad_high")[i] + node.ints("overhang")[i];
    if (std::max(padded, stride) / 2 > width + 32 || node.ints("window")[i] > 1 << 24) {
      return std::nullopt;
    }
    PhasedRows phased{divide_up(2048, padded * inner), low, stride, divide_up(padded, stride)};
    for (int64_t tap = 0; tap < node.ints("window")[i]; ++tap) {
      const int64_t place = tap * node.ints("dilations")[i];
      phased.taps.push_back(place % stride * phased.rows * phased.length + place / stride);
    }
    return phased;
  }
};

// x is [images, D, H, W, inner], where the window does not slide along the first and the last.
struct Pool : PoolWindows {
  View x, y, empty_window;
  int64_t image_size, width, inner;
  Reducers reducers;
  decltype(&divide_sums<float>) divide;  // Null for a maximum.
  std::optional<PhasedRows> phased = {};
  // Whether the rows of x that a row of windows covers are first combined into one.
  bool separates = false;

  static constexpr AxisWindow one{0, 1, 1};

  // A row of results.
  struct Row {
    const std::byte* image;
    AxisWindow d, h;
  };

  int64_t row_size() const { return std::ssize(axes[2].windows) * inner; }
  int64_t list_bytes() const {
    return aligned_size((max_taps + (phased ? std::ssize(phased->taps) : 0)) * sizeof(void*));
  }
  int64_t combined_bytes() const {
    const int64_t positions = phased ? phased->rows * phased->stride * phased->length : width;
    return aligned_size(positions * inner * x.element_size());
  }
  // A list of taps, the combined rows, their phases, and their results.
  int64_t scratch_size() const {
    return list_bytes() + (phased ? 3 : separates ? 1 : 0) * combined_bytes();
  }

  Row row_at(const RunContext& ctx, int64_t index) const {
    const int64_t depths = std::ssize(axes[0].windows);
    const int64_t plane = index / std::ssize(axes[1].windows);
    return {ctx.at(x) + (depths > 1 ? plane / depths : plane) * image_size * x.element_size(),
            axes[0].windows[depths > 1 ? plane % depths : 0],
            axes[1].windows[index % std::ssize(axes[1].windows)]};
  }

  void fill(const RunContext& ctx, std::byte* out, int64_t count) const {
    copy_tile(x.element_size(), ctx.at(empty_window), {0, 0}, out, {0, 1}, 1, count);
  }

  void combine(const RunContext& ctx, const Row& row, const AxisWindow& w, const void** taps,
               std::byte* out, int64_t length) const {
    const int64_t size = x.element_size();
    int64_t count = 0;
    for_each_tap(row.d, row.h, w, [&](int64_t at) { taps[count++] = row.image + at * size; });
    count == 0 ? fill(ctx, out, length) : reducers.across(taps, count, out, length);
  }

  void run_by_windows(const RunContext& ctx, int64_t begin, int64_t end, std::byte* scratch) const {
    auto* taps = reinterpret_cast<const void**>(scratch);
    std::byte* combined = scratch + list_bytes();
    std::byte* out = ctx.at(y) + begin * row_size() * x.element_size();
    for (int64_t index = begin; index < end; ++index) {
      const Row row = row_at(ctx, index);
      if (separates) combine(ctx, row, one, taps, combined, width * inner);
      const Row source = separates ? Row{combined, one, one} : row;
      for (const AxisWindow& w : axes[2].windows) {
        combine(ctx, source, w, taps, out, inner);
        if (divide != nullptr) divide(out, inner, divisor(row.d, row.h, w), nullptr);
        out += inner * x.element_size();
      }
    }
  }

  void run_by_phases(const RunContext& ctx, int64_t begin, int64_t end, std::byte* scratch) const {
    const auto& [most_rows, low, stride, length, places, counted] = *phased;
    const int64_t size = x.element_size();
    const int64_t pitch = length * inner;
    auto* taps = reinterpret_cast<const void**>(scratch);
    std::byte* combined = scratch + list_bytes();
    std::byte* results = combined + combined_bytes();
    std::byte* phases = stride > 1 ? results + combined_bytes() : combined;
    fill(ctx, combined, combined_bytes() / size);
    for (int64_t first = begin; first < end; first += most_rows) {
      const int64_t rows = std::min(most_rows, end - first);
      for (int64_t r = 0; r < rows; ++r) {
        combine(ctx, row_at(ctx, first + r), one, taps,
                combined + (r * stride * pitch + low * inner) * size, width * inner);
      }
      for (int64_t i = 0; i < inner && stride > 1; ++i) {
        copy_tile(size, combined + i * size, {inner, stride * inner}, phases + i * size,
                  {most_rows * pitch, inner}, stride, rows * length);
      }
      for (size_t i = 0; i < places.size(); ++i) taps[i] = phases + places[i] * inner * size;
      reducers.across(taps, std::ssize(places), results, (rows - 1) * pitch + row_size());
      if (divide != nullptr) divide_rows(ctx, first, rows, results);
      copy_tile(size, results, {pitch, 1}, ctx.at(y) + first * row_size() * size, {row_size(), 1},
                rows, row_size());
    }
  }

  // Neighbours that count as many rows of x take one call.
  void divide_rows(const RunContext& ctx, int64_t first, int64_t rows, std::byte* results) const {
    const int64_t pitch = phased->length * inner;
    const auto counted_by = [&](int64_t r) {
      const Row row = row_at(ctx, first + r);
      return divisor(row.d, row.h, one);
    };
    for (int64_t r = 0, end = 1; r < rows; r = end++) {
      const double counted = counted_by(r);
      while (end < rows && counted_by(end) == counted) ++end;
      divide(results + r * pitch * x.element_size(), (end - r - 1) * pitch + row_size(), counted,
             phased->counted.data());
    }
  }
};

// The axes outside and inside those that the window slides along. They stay where they lie, unless
// the rows are under `shortest` elements and the channels are many.
std::pair<Ints, Ints> axes_around(const View& x, const Ints& slid, int64_t batch,
                                  int64_t shortest) {
  const Ints order = x.order();
  const auto is_slid = [&](int64_t axis) { return slid.contains(axis); };
  const Ints outside = Sizes(order.begin(), std::ranges::find_if(order, is_slid));
  const Ints others = without(order, slid);
  const Ints inside = without(others, outside);
  const Ints channels = without(others, {batch});
  const int64_t inner = sdk::element_count(picked(x.shape, inside));
  if (inner < 16 && inner * x.shape[slid.back()] < shortest &&
      sdk::element_count(picked(x.shape, channels)) >= 16) {
    return {{batch}, channels};
  }
  return {outside, inside};
}

}  // namespace

View lower_pool(Plan& plan, const Node& node, const Views& in) {
  const sdk::Layout layout(node.text("layout"));
  const Ints shape = result_shape(node);
  Ints sliding, slid_axes;
  bool is_global = true;
  for (int i = 0; i < layout.spatial_rank; ++i) {
    const int axis = layout.spatial[i];
    if (node.ints("window")[i] > 1 || node.ints("strides")[i] > 1 ||
        shape[axis] != in[0].shape[axis]) {
      sliding.push_back(i);
      slid_axes.push_back(axis);
      is_global = is_global && shape[axis] == 1 && node.ints("window")[i] == in[0].shape[axis] &&
                  node.ints("dilations")[i] == 1 && node.ints("pad_low")[i] == 0;
    }
  }
  if (sliding.size() == 0) return in[0];
  const bool averages = node.op() == SW_OP_AVG_POOL;
  if (is_global) {
    const View y = averages ? averaged(plan, in[0], slid_axes, in[0].dtype)
                            : reduced(plan, in[0], slid_axes, SW_REDUCE_MAX);
    return plan.reshape(converted(plan, y, in[0].dtype), shape);
  }
  // Windows that do not overlap are too little work to pay for another layout.
  const bool overlaps = node.ints("window")[sliding.back()] > node.ints("strides")[sliding.back()];
  const auto [outside, inside] = axes_around(in[0], slid_axes, layout.outer, overlaps ? 48 : 28);
  const Ints order = joined(joined(outside, slid_axes), inside);
  const View x = working_copy(plan, in[0], order);
  const View y = plan.allocate(x.dtype, shape, order);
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
  if (pool.inner < 16 && x.count() != 0) {
    pool.phased = PhasedRows::of(node, sliding.back(), pool.width, pool.inner);
  }
  for (int64_t i = 0; averages && pool.phased && i < pool.phased->rows * pool.phased->length; ++i) {
    const int64_t window = std::min(i % pool.phased->length, std::ssize(windows) - 1);
    pool.phased->counted.resize((i + 1) * pool.inner, static_cast<float>(windows[window].counted));
  }
  // The loads and stores for a row of results, in the two ways.
  const int64_t across = pool.axes[2].most_inside();
  const int64_t down = pool.max_taps / std::max<int64_t>(across, 1);
  pool.separates = across > 0 && (down + 2) * pool.width + across * std::ssize(windows) <
                                     pool.max_taps * std::ssize(windows);
  const auto run = [pool](const RunContext& ctx) {
    const auto run_rows = pool.phased ? &Pool::run_by_phases : &Pool::run_by_windows;
    parallel_ranges(ctx.threads, pool.y.count() / pool.row_size(), pool.row_size() * pool.max_taps,
                    [&](int64_t begin, int64_t end, uint32_t worker) {
                      (pool.*run_rows)(ctx, begin, end, ctx.scratch_of(worker));
                    });
  };
  plan.add({.name = std::string(node.op_name()),
            .reads = {pool.x, pool.empty_window},
            .writes = {pool.y},
            .run = run,
            .scratch_size = pool.scratch_size()});
  return converted(plan, pool.y, in[0].dtype);
}

}  // namespace samewise::onednn
