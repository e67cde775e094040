// Sampling an image on a grid, or over regions.
#include <cmath>

#include "import/families.hpp"
#include "import/interpolation.hpp"
#include "import/sliding.hpp"

namespace samewise::onnx {
namespace {

constexpr int64_t most_samples = 4096;  // Along one axis of a bin.

enum GridMode : int64_t { grid_nearest, grid_linear, grid_cubic };
enum GridPadding : int64_t { grid_zeros, grid_border, grid_reflection };

struct GridRules {
  int64_t mode;
  int64_t padding;
  bool aligns_corners;

  Value mirrored(const Value& index, int64_t size) const {
    const int64_t period = std::max<int64_t>(checked_mul(aligns_corners ? size - 1 : size, 2), 1);
    const Value phase = remainder(index, period);
    return minimum(phase, (aligns_corners ? period : period - 1) - phase);
  }

  // For coordinates from -1 to 1.
  Taps taps(const Value& coordinate, int64_t size) const {
    const auto length = static_cast<double>(size);
    Value at =
        aligns_corners ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;
    if (padding != grid_reflection) at = near_axis(at, size);
    Taps result;
    if (mode == grid_cubic) result = cubic_taps(at);
    if (mode == grid_linear) result = linear_taps(at);
    if (mode == grid_nearest) result.push_back({cast(round(at), SW_I64)});
    for (Tap& tap : result) {
      if (padding == grid_border) tap.index = clip(tap.index, 0, size - 1);
      if (padding == grid_reflection) tap.index = mirrored(tap.index, size);
    }
    return result;
  }
};

Values lower_grid_sample(Call& call) {
  const GridRules rules{call.choice("mode", {{"nearest", grid_nearest},
                                             {"linear", grid_linear},
                                             {"bilinear", grid_linear},
                                             {"cubic", grid_cubic},
                                             {"bicubic", grid_cubic}}),
                        call.choice("padding_mode", {{"zeros", grid_zeros},
                                                     {"border", grid_border},
                                                     {"reflection", grid_reflection}}),
                        call.flag("align_corners")};
  const Value x = call.operand(0);
  const Ints sizes = spatial_sizes(x, "the input");
  const int64_t axes = std::ssize(sizes);
  const Shape pattern = joined(joined({size_of(x, 0)}, Shape(axes, -1)), {axes});
  const Value grid = widened(with_shape(call.operand(1), pattern, "the grid"));
  const Value images = rules.mode == grid_nearest ? x : as_real(x);
  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < axes; ++axis) {
    // The grid lists the last axis first.
    taps.push_back(rules.taps(pick(grid, -1, axes - 1 - axis), sizes[axis]));
    for (Tap& tap : taps.back()) {
      if (tap.weight) tap.weight = cast(tap.weight, images.dtype());
    }
  }
  const Value y = interpolate(images, positions(call.graph(), size_of(x, 0), axes), taps);
  return {cast(moveaxis(y, -1, 1), x.dtype())};
}

Values lower_affine_grid(Call& call) {
  const Shape size = call.known_shape(1);
  const int64_t axes = std::ssize(size) - 2;
  if (axes != 2 && axes != 3) invalid("the size is {}, not 4 or 5 numbers", list_text(size));
  const Value theta = widened(with_shape(call.operand(0), {size[0], axes, axes + 1}, "theta"));
  const auto column = [&](int64_t index) {
    return reshape(pick(theta, 2, index), joined(joined({size[0]}, Shape(axes, 1)), {axes}));
  };
  const bool aligns_corners = call.flag("align_corners");
  Value grid = column(axes);
  for (int64_t i = 0; i < axes; ++i) {
    const auto length = static_cast<double>(size.end()[-1 - i]);
    const Value index = cast(positions(call.graph(), size.end()[-1 - i], i + 1), theta.dtype());
    const Value at =
        aligns_corners ? index * 2 / std::max(length - 1, 1.0) - 1 : (index * 2 + 1) / length - 1;
    grid = grid + at * column(i);
  }
  return {cast(grid, call.operand(0).dtype())};
}

// The length of the longest bin of any region, from columns `column` and `column + 2`, with room
// for the rounding of the graph's own arithmetic. The regions must be known while tracing.
double longest_bin(Call& call, int64_t column, int64_t bins) {
  const Tensor regions = call.known(1);
  const Reals edges = regions.to_doubles();
  double longest = 0;
  for (size_t i = column; i < edges.size(); i += regions.shape()[1]) {
    const double length = (edges[i + 2] - edges[i]) * call.real("spatial_scale");
    longest = std::max(longest, length / static_cast<double>(bins));
  }
  return longest * 1.001 + 0.01;
}

// 0, 1, ... for the samples along one axis of a bin. The graph is unrolled over those of one axis.
Value sample_numbers(const Call& call, double most) {
  if (!(most <= most_samples)) {
    unsupported("a bin would have {:.0f} samples along an axis; the limit is {}", std::ceil(most),
                most_samples);
  }
  return positions(call.graph(), static_cast<int64_t>(std::ceil(std::max(most, 1.0))));
}

// The samples of RoiAlign along one axis, as [regions, bins, samples].
struct BinSamples {
  Value at;
  Value is_used;
  Value count;  // [regions, 1, 1].
};

BinSamples bin_samples(Call& call, const Value& regions, int64_t column, int64_t bins) {
  const bool is_centred = call.choice("coordinate_transformation_mode",
                                      {{"output_half_pixel", 0}, {"half_pixel", 1}}, 0) == 1;
  const auto edge = [&](int64_t index) {
    const Value given = reshape(pick(regions, 1, index), {size_of(regions, 0), 1, 1});
    return given * call.real("spatial_scale") - (is_centred ? 0.5 : 0);
  };
  const Value start = edge(column);
  const Value length = edge(column + 2) - start;
  const Value bin = (is_centred ? length : maximum(length, 1)) / bins;
  const int64_t ratio = call.integer("sampling_ratio");
  const Value count = ratio > 0
                          ? full(call.graph(), bin.dtype(), bin.shape(), static_cast<double>(ratio))
                          : round(bin, SW_ROUND_CEIL);
  const double most = ratio > 0 ? static_cast<double>(ratio) : longest_bin(call, column, bins);
  const Value sample = cast(sample_numbers(call, most), bin.dtype());
  const Value index = cast(positions(call.graph(), bins, 1), bin.dtype());
  const Value divisor = maximum(count, 1);
  return {start + index * bin + (sample + 0.5) * bin / divisor, sample < count, divisor};
}

// A position up to one element outside the axis is clamped. One further out reads zero.
Taps region_taps(const Value& at, int64_t size) {
  const auto length = static_cast<double>(size);
  Taps taps = linear_taps(clip(at, 0, length - 1));
  for (Tap& tap : taps) {
    tap.index = select((at < -1) | (at > length), -1, minimum(tap.index, size - 1));
  }
  return taps;
}

Values lower_roi_align(Call& call) {
  const Value x = widened(with_rank(call.operand(0), 4, "the input"));
  const Value regions = widened(with_shape(call.operand(1), {-1, 4}, "the regions"));
  const int64_t count = size_of(regions, 0);
  const Value listed = with_shape(call.operand(2), {count}, "batch_indices");
  const Value image = reshape(call.checked_positions(listed, size_of(x, 0)), {count, 1, 1, 1});
  const bool takes_max = call.choice("mode", {{"avg", 0}, {"max", 1}}) == 1;
  const sw_op op = takes_max ? SW_OP_MAXIMUM : SW_OP_ADD;
  const BinSamples down = bin_samples(call, regions, 1, call.positive_integer("output_height"));
  const BinSamples across = bin_samples(call, regions, 0, call.positive_integer("output_width"));
  const Taps columns = region_taps(expand_dims(across.at, 1), size_of(x, 3));
  // One row of samples at a time, as [regions, bins down, bins across, samples, channels].
  Value y;
  for (int64_t row = 0; row < size_of(down.at, 2); ++row) {
    const auto of_row = [&](const Value& v) { return expand_dims(slice(v, 2, row, 1), 3); };
    const Value samples =
        interpolate(x, image, {region_taps(of_row(down.at), size_of(x, 2)), columns}, op);
    const Value is_used = expand_dims(of_row(down.is_used) & expand_dims(across.is_used, 1), 4);
    const Value part = reduce(select(is_used, samples, takes_max ? -HUGE_VAL : 0),
                              takes_max ? SW_REDUCE_MAX : SW_REDUCE_SUM, {3});
    y = y ? elementwise(op, {y, part}) : part;
  }
  const Value has_samples = slice(down.is_used, 2, 0, 1) & slice(across.is_used, 2, 0, 1);
  y = takes_max ? select(expand_dims(has_samples, 3), y, 0)
                : y / expand_dims(down.count * across.count, 3);
  return {cast(moveaxis(y, 3, 1), call.operand(0).dtype())};
}

// The elements of MaxRoiPool's bins along one axis, as [regions, bins, elements]. A short bin
// repeats its last element, and an empty one holds -1.
Value bin_elements(Call& call, const Value& regions, int64_t column, int64_t bins, int64_t size) {
  const auto edge = [&](int64_t index) {
    const Value given = reshape(pick(regions, 1, index), {size_of(regions, 0), 1, 1});
    return round(given * call.real("spatial_scale"), SW_ROUND_HALF_AWAY_FROM_ZERO);
  };
  const Value start = edge(column);
  const Value bin = maximum(edge(column + 2) - start + 1, 1) / bins;
  const Value index = cast(positions(call.graph(), bins, 1), bin.dtype());
  const auto border = [&](const Value& at, int64_t rounding) {
    return clip(cast(round(at * bin, rounding) + start, SW_I64), 0, size);
  };
  const Value first = border(index, SW_ROUND_FLOOR);
  const Value end = border(index + 1, SW_ROUND_CEIL);
  // The region's edges are rounded and both count, and the bin's own are rounded outward.
  const double most = std::min(longest_bin(call, column, bins) + 3, static_cast<double>(size));
  const Value steps = sample_numbers(call, most);
  return select(first < end, minimum(first + steps, end - 1), -1);
}

Values lower_max_roi_pool(Call& call) {
  const Value x = with_rank(call.operand(0), 4, "the input");
  const Value regions = widened(with_shape(call.operand(1), {-1, 5}, "the regions"));
  const Ints bins = window_list(call, "pooled_shape", 2, 1);
  const Value listed = cast(pick(regions, 1, 0), SW_I64);
  const Value image =
      reshape(call.checked_positions(listed, size_of(x, 0)), {size_of(regions, 0), 1, 1, 1});
  const Value rows = bin_elements(call, regions, 2, bins[0], size_of(x, 2));
  const Value columns = expand_dims(bin_elements(call, regions, 1, bins[1], size_of(x, 3)), 1);
  Value y;
  for (int64_t i = 0; i < size_of(rows, 2); ++i) {
    const Value row = expand_dims(slice(rows, 2, i, 1), 3);
    const Value read = interpolate(x, image, {Taps{{row}}, Taps{{columns}}});
    const Value part = reduce(read, SW_REDUCE_MAX, {3});
    y = y ? maximum(y, part) : part;
  }
  return {moveaxis(y, 3, 1)};
}

}  // namespace

Lowerings sampling_lowerings() {
  return {
      {"GridSample", lower_grid_sample},
      {"AffineGrid", lower_affine_grid, {1}},
      {"RoiAlign", lower_roi_align},
      {"MaxRoiPool", lower_max_roi_pool},
  };
}

}  // namespace samewise::onnx
