// Resize, and its forerunner Upsample.
#include <cmath>

#include "import/families.hpp"
#include "import/filters.hpp"

namespace samewise::onnx {
namespace {

enum AspectPolicy : int64_t { aspect_stretch, aspect_not_larger, aspect_not_smaller };

struct Target {
  Ints sizes;
  Reals scales;

  explicit Target(const Value& x) : sizes(x.shape()), scales(x.rank(), 1) {}
};

int64_t whole_size(double size) {
  if (!(size >= 0 && size < 0x1p40)) invalid("an axis would get the size {}", size);
  return static_cast<int64_t>(size);
}

Target scaled_by(const Value& x, const Ints& axes, const Reals& scales) {
  if (scales.size() != axes.size()) invalid("{} axes got {} scales", axes.size(), scales.size());
  Target target(x);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!(scales[i] > 0)) invalid("the scale of axis {} is {}", axes[i], scales[i]);
    int64_t& size = target.sizes[axes[i]];
    // The product is an f32, as in ONNX's shape inference: 10 * 0.7 gives 7.
    size = whole_size(static_cast<float>(size) * static_cast<float>(scales[i]));
    target.scales[axes[i]] = scales[i];
  }
  return target;
}

Target sized_to(Call& call, const Ints& axes, const Ints& sizes) {
  if (sizes.size() != axes.size()) invalid("{} axes got {} sizes", axes.size(), sizes.size());
  const Shape input = call.operand(0).shape();
  Target target(call.operand(0));
  Reals ratios;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto from = static_cast<double>(input[axes[i]]);
    whole_size(static_cast<double>(sizes[i]));
    ratios.push_back(from == 0 ? 1 : static_cast<double>(sizes[i]) / from);
    target.sizes[axes[i]] = sizes[i];
    target.scales[axes[i]] = ratios.back();
  }
  if (!call.has("keep_aspect_ratio_policy") || axes.empty()) return target;
  const int64_t policy =
      call.choice("keep_aspect_ratio_policy", {{"stretch", aspect_stretch},
                                               {"not_larger", aspect_not_larger},
                                               {"not_smaller", aspect_not_smaller}});
  if (policy == aspect_stretch) return target;
  const double scale =
      policy == aspect_not_larger ? std::ranges::min(ratios) : std::ranges::max(ratios);
  for (const int64_t axis : axes) {
    target.sizes[axis] = whole_size(scale * static_cast<double>(input[axis]) + 0.5);
    target.scales[axis] = scale;
  }
  return target;
}

// The fraction that an f32 scale stands for: 0.33333334 is a third.
double nearest_fraction(double scale) {
  if (static_cast<float>(scale) != scale) return scale;
  for (int denominator = 1; denominator <= 1000; ++denominator) {
    const double fraction = std::round(scale * denominator) / denominator;
    if (static_cast<float>(fraction) == scale) return fraction;
  }
  return scale;
}

// For `nearest`. With a scale of a third, output 1 lies exactly on element 3, but the scale's own
// rounding may put it on either side. This scale errs to the side where `rounding` takes that
// element, by too little to move any other position.
double scale_for_nearest(double given, int64_t rounding) {
  const double scale = nearest_fraction(given);
  if (static_cast<float>(scale) == scale) return scale;
  const bool holds_from_above = rounding == SW_ROUND_FLOOR || rounding == SW_ROUND_HALF_UP;
  return scale * (holds_from_above ? 1 - 0x1p-48 : 1 + 0x1p-48);
}

Target fitted_to(const ResizeRules& rules, Target target) {
  // In the other mappings, positions do not simply fall as the scale rises.
  const bool divides = rules.mapping == SW_MAP_ASYMMETRIC || rules.mapping == SW_MAP_HALF_PIXEL ||
                       rules.mapping == SW_MAP_PYTORCH_HALF_PIXEL ||
                       rules.mapping == map_half_pixel_for_nearest;
  if (rules.interpolation != SW_INTERPOLATE_NEAREST || !divides) return target;
  for (double& scale : target.scales) scale = scale_for_nearest(scale, rules.rounding);
  return target;
}

int64_t interpolation_of(Call& call) {
  return call.choice("mode", {{"nearest", SW_INTERPOLATE_NEAREST},
                              {"linear", SW_INTERPOLATE_LINEAR},
                              {"bilinear", SW_INTERPOLATE_LINEAR},
                              {"cubic", interpolate_cubic}});
}

// Integers are interpolated as floats, and rounded to the nearest.
template <class Resample>
Value as_reals(const Value& x, const ResizeRules& rules, const Resample& resample) {
  if (rules.interpolation == SW_INTERPOLATE_NEAREST || is_float(x.dtype())) return resample(x);
  return cast(round(resample(cast(x, element_size(x.dtype()) > 2 ? SW_F64 : SW_F32))), x.dtype());
}

Value resized_by_core(const Value& given, const Target& target, const ResizeRules& rules) {
  const bool is_linear = rules.interpolation == SW_INTERPOLATE_LINEAR;
  return as_reals(given, rules, [&](const Value& x) {
    return resize(x, target.sizes, target.scales, rules.interpolation, rules.mapping,
                  is_linear ? int64_t{SW_ROUND_HALF_TO_EVEN} : rules.rounding,
                  rules.antialias && is_linear);
  });
}

Value resized_by_filters(const Value& given, const std::vector<ResizedAxis>& axes,
                         const ResizeRules& rules) {
  return as_reals(given, rules, [&](const Value& x) {
    Value y = rules.interpolation == SW_INTERPOLATE_NEAREST ? x : widened(x);
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const ResizedAxis& to = axes[axis];
      if (to.size == size_of(x, axis) && to.scale == 1 && to.crop_start == 0 && to.crop_end == 1) {
        continue;
      }
      y = filter_axis(y, axis, to, rules);
    }
    return cast(y, x.dtype());
  });
}

Values lower_upsample(Call& call) {
  Value x = call.operand(0);
  const Target target =
      scaled_by(x, all_axes(x), call.has(1) ? call.known(1).to_doubles() : call.reals("scales"));
  const ResizeRules rules{interpolation_of(call)};
  if (rules.interpolation == interpolate_cubic) invalid("\"cubic\" needs opset 11 or later");
  if (rules.interpolation == SW_INTERPOLATE_LINEAR ||
      std::ranges::all_of(target.scales, [](double scale) { return scale >= 1; })) {
    return {resized_by_core(x, fitted_to(rules, target), rules)};
  }
  // Opset 10 does not say how to round. ONNX Runtime rounds up on an axis that shrinks.
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const double scale = target.scales[axis];
    if (scale == 1) continue;
    const int64_t rounding = scale < 1 ? SW_ROUND_CEIL : SW_ROUND_FLOOR;
    x = filter_axis(x, axis, {target.sizes[axis], scale_for_nearest(scale, rounding)},
                    {.interpolation = SW_INTERPOLATE_NEAREST, .rounding = rounding});
  }
  return {x};
}

ResizeRules rules_of(Call& call) {
  return {interpolation_of(call),
          call.choice("coordinate_transformation_mode",
                      {{"half_pixel", SW_MAP_HALF_PIXEL},
                       {"half_pixel_symmetric", SW_MAP_HALF_PIXEL_SYMMETRIC},
                       {"pytorch_half_pixel", SW_MAP_PYTORCH_HALF_PIXEL},
                       {"align_corners", SW_MAP_ALIGN_CORNERS},
                       {"asymmetric", SW_MAP_ASYMMETRIC},
                       {"tf_half_pixel_for_nn", map_half_pixel_for_nearest},
                       {"tf_crop_and_resize", map_crop}}),
          call.choice("nearest_mode", {{"round_prefer_floor", SW_ROUND_HALF_DOWN},
                                       {"round_prefer_ceil", SW_ROUND_HALF_UP},
                                       {"floor", SW_ROUND_FLOOR},
                                       {"ceil", SW_ROUND_CEIL}}),
          call.flag("antialias"),
          call.flag("exclude_outside"),
          call.real("cubic_coeff_a"),
          call.real("extrapolation_value")};
}

// With two taps, leaving out the one that is outside gives the same as clamping it.
bool core_can_resize(const ResizeRules& rules) {
  return rules.interpolation != interpolate_cubic && rules.mapping != map_crop &&
         rules.mapping != map_half_pixel_for_nearest &&
         !(rules.antialias && rules.excludes_outside);
}

Values lower_resize(Call& call) {
  if (call.version() < 11) return lower_upsample(call);
  const Value x = call.operand(0);
  const Ints axes = resolve_axes(call.ints("axes", all_axes(x)), x.rank());
  const auto given = [&](size_t i) {
    return call.has(i) && element_count(call.operand(i).shape()) > 0;
  };
  if (given(2) == given(3)) invalid("exactly one of the scales and the sizes must be given");
  call.ignore("keep_aspect_ratio_policy");  // With scales it has no effect.
  const ResizeRules rules = rules_of(call);
  const Target target =
      fitted_to(rules, given(2) ? scaled_by(x, axes, call.known(2).to_doubles())
                                : sized_to(call, axes, integers_of(call.known(3))));
  if (core_can_resize(rules)) return {resized_by_core(x, target, rules)};

  std::vector<ResizedAxis> resized;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    resized.push_back({target.sizes[axis], target.scales[axis]});
  }
  if (rules.mapping == map_crop) {
    const Reals crop = call.known(1).to_doubles();
    if (crop.size() != 2 * axes.size()) invalid("roi must have {} numbers", 2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      resized[axes[i]].crop_start = crop[i];
      resized[axes[i]].crop_end = crop[axes.size() + i];
    }
  }
  return {resized_by_filters(x, resized, rules)};
}

}  // namespace

Lowerings resize_lowerings() {
  return {{"Resize", lower_resize, {1, 2, 3}}, {"Upsample", lower_upsample, {1}}};
}

}  // namespace samewise::onnx
