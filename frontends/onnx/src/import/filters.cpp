#include "import/filters.hpp"

#include <cmath>

namespace samewise::onnx {
namespace {

constexpr double most_filter_taps = 0x1p26;

double source_position(const ResizedAxis& target, int64_t mapping, double input, double i) {
  const auto size = static_cast<double>(target.size);
  const double centred = (i + 0.5) / target.scale - 0.5;
  const double crop = target.crop_end - target.crop_start;
  switch (mapping) {
    case SW_MAP_HALF_PIXEL: return centred;
    case SW_MAP_HALF_PIXEL_SYMMETRIC:
      return input / 2 * (1 - size / (target.scale * input)) + centred;
    case SW_MAP_PYTORCH_HALF_PIXEL: return target.size == 1 ? 0 : centred;
    case SW_MAP_ALIGN_CORNERS: return target.size == 1 ? 0 : i * (input - 1) / (size - 1);
    case map_half_pixel_for_nearest: return centred + 0.5;
    case map_crop:
      // The share comes first, so that a crop up to 1 ends on the last element and not past it.
      return (target.crop_start + crop * (target.size == 1 ? 0.5 : i / (size - 1))) * (input - 1);
    default: return i / target.scale;
  }
}

double nearest_index(double position, int64_t rounding) {
  switch (rounding) {
    case SW_ROUND_FLOOR: return std::floor(position);
    case SW_ROUND_CEIL: return std::ceil(position);
    case SW_ROUND_HALF_DOWN: return std::ceil(position - 0.5);
    default: return std::floor(position + 0.5);
  }
}

double filter_weight(const ResizeRules& rules, double distance) {
  const double d = std::abs(distance);
  const double a = rules.cubic_coefficient;
  if (rules.interpolation == SW_INTERPOLATE_LINEAR) return std::max(0.0, 1 - d);
  if (d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

double filter_reach(const ResizeRules& rules, double stretch) {
  return (rules.interpolation == interpolate_cubic ? 2 : 1) * stretch;
}

Value table_of(const Value& x, sw_dtype dtype, const Shape& shape, const Reals& all) {
  return x.graph().constant(Tensor::from_doubles(dtype, shape, all));
}

Value weighted_taps(const Value& x, int64_t axis, const Reals& centres, double stretch,
                    const ResizeRules& rules) {
  const auto last = static_cast<double>(size_of(x, axis) - 1);
  const double reach = filter_reach(rules, stretch);
  const auto taps = static_cast<int64_t>(std::ceil(2 * reach));
  Reals indices;
  Reals weights;
  for (const double centre : centres) {
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double index = std::floor(centre - reach) + 1 + static_cast<double>(tap);
      const bool is_left_out = rules.excludes_outside && (index < 0 || index > last);
      const double weight = is_left_out ? 0 : filter_weight(rules, (index - centre) / stretch);
      // A tap of weight 0 reads a zero, so that an infinity there cannot make the result NaN.
      indices.push_back(weight != 0 ? std::clamp(index, 0.0, last) : -1);
      weights.push_back(weight);
      total += weight;
    }
    for (auto w = weights.end() - taps; w != weights.end() && total != 0; ++w) *w /= total;
  }
  const Shape shape = {std::ssize(centres), taps};
  const Value read = gather(x, table_of(x, SW_I64, shape, indices), axis, SW_INDEX_FILL);
  const Shape aligned = joined(shape, Shape(x.rank() - 1 - axis, 1));
  return sum(read * table_of(x, x.dtype(), aligned, weights), {axis + 1});
}

}  // namespace

Value filter_axis(const Value& x, int64_t axis, const ResizedAxis& target,
                  const ResizeRules& rules) {
  const auto input = static_cast<double>(size_of(x, axis));
  if (target.size == 0) return slice(x, axis, 0, 0);
  if (input == 0) invalid("axis {} is empty, so there is nothing to sample", axis);
  const double stretch = rules.antialias ? std::max(1 / target.scale, 1.0) : 1;
  const bool is_nearest = rules.interpolation == SW_INTERPOLATE_NEAREST;
  const double taps =
      static_cast<double>(target.size) * (is_nearest ? 1 : 2 * filter_reach(rules, stretch));
  if (taps > most_filter_taps) {
    unsupported("the filter of axis {} would have {:.0f} taps; the limit is {:.0f}", axis, taps,
                most_filter_taps);
  }
  Reals centres;
  centres.reserve(target.size);
  Reals is_outside;
  for (int64_t i = 0; i < target.size; ++i) {
    const double at = source_position(target, rules.mapping, input, static_cast<double>(i));
    const bool outside = rules.mapping == map_crop && !(at >= 0 && at <= input - 1);
    is_outside.push_back(outside ? 1 : 0);
    centres.push_back(outside ? 0 : at);
  }
  Value y;
  if (is_nearest) {
    for (double& centre : centres) centre = nearest_index(centre, rules.rounding);
    y = gather(x, table_of(x, SW_I64, {target.size}, centres), axis);
  } else {
    y = weighted_taps(x, axis, centres, stretch, rules);
  }
  if (std::ranges::max(is_outside) == 0) return y;
  return select(along_axis(table_of(x, SW_BOOL, {target.size}, is_outside), axis, y.shape()),
                full(x.graph(), x.dtype(), {}, rules.extrapolation), y);
}

}  // namespace samewise::onnx
