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

// The length of each region's bins, from columns `column` and `column + 2`, with room for the
// rounding of the graph's own arithmetic. The regions must be known while tracing.
Reals bin_lengths(Call& call, int64_t column, int64_t bins) {
  const Tensor regions = call.known(1);
  const Reals edges = regions.to_doubles();
  Reals lengths;
  for (size_t i = column; i < edges.size(); i += regions.shape()[1]) {
    const double length = (edges[i + 2] - edges[i]) * call.real("spatial_scale");
    lengths.push_back(std::max(0.0, length / static_cast<double>(bins)) * 1.001 + 0.01);
  }
  return lengths;
}

int64_t sample_count(double most) {
  if (!(most <= most_samples)) {
    unsupported("a bin would have {:.0f} samples along an axis; the limit is {}", std::ceil(most),
                most_samples);
  }
  return static_cast<int64_t>(std::ceil(std::max(most, 1.0)));
}

// RoiAlign's bins along one axis. Each value is [regions, 1].
struct RegionBins {
  int64_t bins;
  Value start, length, count;
  Ints most;  // For each region, at least its count of samples.

  RegionBins(Call& call, const Value& regions, int64_t column, int64_t size) : bins(size) {
    const bool is_centred = call.choice("coordinate_transformation_mode",
                                        {{"output_half_pixel", 0}, {"half_pixel", 1}}, 0) == 1;
    const auto edge = [&](int64_t index) {
      return slice(regions, 1, index, 1) * call.real("spatial_scale") - (is_centred ? 0.5 : 0);
    };
    start = edge(column);
    const Value whole = edge(column + 2) - start;
    length = (is_centred ? whole : maximum(whole, 1)) / bins;
    const auto ratio = static_cast<double>(call.integer("sampling_ratio"));
    count = ratio > 0 ? full(call.graph(), length.dtype(), length.shape(), ratio)
                      : round(length, SW_ROUND_CEIL);
    if (ratio > 0) {
      most.assign(size_of(regions, 0), sample_count(ratio));
    } else {
      for (const double each : bin_lengths(call, column, bins)) most.push_back(sample_count(each));
    }
  }

  // Where that sample of that region lies in each bin, as [samples, bins].
  Value at(const Value& region, const Value& sample) const {
    const Value index = cast(positions(region.graph(), bins), length.dtype());
    const Value bin = gather(length, region, 0);
    return gather(start, region, 0) + index * bin +
           (sample + 0.5) * bin / gather(maximum(count, 1), region, 0);
  }
};

// A sample is taken in every bin of its region.
struct RegionSamples {
  Ints regions, rows, columns;

  RegionSamples(const Ints& down, const Ints& across) {
    constexpr int64_t limit = 1 << 24;
    const int64_t count = std::inner_product(down.begin(), down.end(), across.begin(), int64_t{0});
    if (count > limit) unsupported("the regions have {} samples; the limit is {}", count, limit);
    for (int64_t region = 0; region < std::ssize(down); ++region) {
      for (int64_t i = 0; i < down[region] * across[region]; ++i) {
        regions.push_back(region);
        rows.push_back(i / across[region]);
        columns.push_back(i % across[region]);
      }
    }
  }
};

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
  const Value image = reshape(call.checked_positions(listed, size_of(x, 0)), {count, 1, 1});
  const bool takes_max = call.choice("mode", {{"avg", 0}, {"max", 1}}) == 1;
  const RegionBins down(call, regions, 1, call.positive_integer("output_height"));
  const RegionBins across(call, regions, 0, call.positive_integer("output_width"));
  const RegionSamples samples(down.most, across.most);
  Value y = full(call.graph(), x.dtype(), {count, down.bins, across.bins, size_of(x, 1)},
                 takes_max ? -HUGE_VAL : 0);
  // Some samples at a time, so that no tensor is much larger than the result.
  const int64_t total = std::ssize(samples.regions);
  const int64_t at_once = std::max({2 * count, total / 64, int64_t{64}});
  for (int64_t first = 0; first < total; first += at_once) {
    const auto part = [&](const Ints& all) {
      return integer_list(call.graph(),
                          {all.begin() + first, all.begin() + std::min(first + at_once, total)});
    };
    const Value region = part(samples.regions);
    const Value row = cast(expand_dims(part(samples.rows), 1), regions.dtype());
    const Value column = cast(expand_dims(part(samples.columns), 1), regions.dtype());
    const Value read =
        interpolate(x, gather(image, region, 0),
                    {region_taps(expand_dims(down.at(region, row), 2), size_of(x, 2)),
                     region_taps(expand_dims(across.at(region, column), 1), size_of(x, 3))},
                    takes_max ? SW_OP_MAXIMUM : SW_OP_ADD);
    const Value is_used =
        (row < gather(down.count, region, 0)) & (column < gather(across.count, region, 0));
    y = scatter(y, select(squeeze(is_used, 1), region, -1), read, 0,
                takes_max ? SW_REDUCE_MAX : SW_REDUCE_SUM);
  }
  const auto by_region = [&](const Value& v) { return reshape(v, {count, 1, 1, 1}); };
  y = takes_max ? select(by_region((down.count > 0) & (across.count > 0)), y, 0)
                : y / by_region(maximum(down.count, 1) * maximum(across.count, 1));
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
  double longest = 0;
  for (const double length : bin_lengths(call, column, bins)) longest = std::max(longest, length);
  const double most = std::floor(longest + 2.01 / static_cast<double>(bins)) + 2;
  const Value steps =
      positions(call.graph(), sample_count(std::min(most, static_cast<double>(size))));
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
