// Resize, and its forerunner Upsample.
#include <cmath>

#include "import/families.hpp"

namespace samewise::onnx {
namespace {

enum AspectPolicy : int64_t { aspect_stretch, aspect_not_larger, aspect_not_smaller };

struct Target {
  Ints sizes;
  std::vector<double> scales;

  explicit Target(const Value& x) : sizes(x.shape()), scales(x.rank(), 1) {}
};

int64_t whole_size(double size) {
  if (!(size >= 0 && size < 0x1p40)) invalid("an axis would get the size {}", size);
  return static_cast<int64_t>(size);
}

Target scaled_by(const Value& x, const Ints& axes, const std::vector<double>& scales) {
  if (scales.size() != axes.size()) invalid("{} axes got {} scales", axes.size(), scales.size());
  Target target(x);
  for (size_t i = 0; i < axes.size(); ++i) {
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
  std::vector<double> ratios;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto from = static_cast<double>(input[axes[i]]);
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

int64_t interpolation_of(Call& call) {
  return call.choice("mode",
                     {{"nearest", SW_INTERPOLATE_NEAREST}, {"linear", SW_INTERPOLATE_LINEAR}});
}

Values resized(Call& call, const Target& target, int64_t mapping, int64_t rounding) {
  const bool is_linear = interpolation_of(call) == SW_INTERPOLATE_LINEAR;
  return {apply(SW_OP_RESIZE, {call.operand(0)},
                {{"sizes", target.sizes},
                 {"scales", target.scales},
                 {"interpolation", interpolation_of(call)},
                 {"mapping", mapping},
                 {"rounding", is_linear ? int64_t{SW_ROUND_HALF_TO_EVEN} : rounding},
                 {"antialias", call.flag("antialias") && is_linear}})};
}

Values lower_upsample(Call& call) {
  const Value x = call.operand(0);
  const std::vector<double> scales = call.has(1)
                                         ? call.known(1).to_doubles()
                                         : std::get<std::vector<double>>(call.attribute("scales"));
  return resized(call, scaled_by(x, all_axes(x), scales), SW_MAP_ASYMMETRIC, SW_ROUND_FLOOR);
}

// ONNX aligns the corners of the length that the scale gives, before that is rounded down. Where
// the two differ, that is the asymmetric mapping with another scale.
bool align_fractional_corners(const Shape& input, Target& target) {
  std::vector<double> scales = target.scales;
  bool is_fractional = false;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const double length = scales[axis] * static_cast<double>(input[axis]);
    const auto size = static_cast<double>(target.sizes[axis]);
    if (input[axis] < 2 || size < 2) continue;
    is_fractional |= std::abs(length - size) > 1e-6 * size;
    scales[axis] = (length - 1) / static_cast<double>(input[axis] - 1);
  }
  if (is_fractional) target.scales = scales;
  return is_fractional;
}

Values lower_resize(Call& call) {
  if (call.version() < 11) return lower_upsample(call);
  // These two belong to a mode and a mapping that are refused.
  call.ignore("cubic_coeff_a");
  call.ignore("extrapolation_value");
  // With two taps, leaving out the one that is outside gives the same as clamping it.
  if (!call.flag("antialias")) call.ignore("exclude_outside");

  const Value x = call.operand(0);
  const Ints axes = resolve_axes(call.has("axes") ? call.ints("axes") : all_axes(x), x.rank());
  const auto given = [&](size_t i) {
    return call.has(i) && element_count(call.operand(i).shape()) > 0;
  };
  if (given(2) == given(3)) invalid("exactly one of the scales and the sizes must be given");
  Target target = given(2) ? scaled_by(x, axes, call.known(2).to_doubles())
                           : sized_to(call, axes, integers_of(call.known(3)));
  int64_t mapping = call.choice("coordinate_transformation_mode",
                                {{"half_pixel", SW_MAP_HALF_PIXEL},
                                 {"half_pixel_symmetric", SW_MAP_HALF_PIXEL_SYMMETRIC},
                                 {"pytorch_half_pixel", SW_MAP_PYTORCH_HALF_PIXEL},
                                 {"align_corners", SW_MAP_ALIGN_CORNERS},
                                 {"asymmetric", SW_MAP_ASYMMETRIC}});
  if (mapping == SW_MAP_ALIGN_CORNERS && align_fractional_corners(x.shape(), target)) {
    if (call.flag("antialias")) {
      unsupported("antialiased align_corners needs scales that give whole sizes");
    }
    mapping = SW_MAP_ASYMMETRIC;
  }
  return resized(call, target, mapping,
                 call.choice("nearest_mode", {{"round_prefer_floor", SW_ROUND_HALF_DOWN},
                                              {"round_prefer_ceil", SW_ROUND_HALF_UP},
                                              {"floor", SW_ROUND_FLOOR},
                                              {"ceil", SW_ROUND_CEIL}}));
}

}  // namespace

Lowerings resize_lowerings() {
  return {{"Resize", lower_resize, {1, 2, 3}}, {"Upsample", lower_upsample, {1}}};
}

}  // namespace samewise::onnx
