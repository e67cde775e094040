#include <algorithm>
#include <cmath>

#include "ops/family.hpp"

namespace samewise::core {
namespace {

Types check_resize(const Call& call) {
  const Type& x = call.operands[0];
  const Ints& sizes = call.sized("sizes", x.rank(), 0);
  const Floats& scales = call.floats("scales");
  if (scales.size() != sizes.size()) invalid("\"scales\" must have one entry for each axis");
  const bool empty = std::ranges::count(sizes, 0) != 0;
  for (int64_t axis = 0; axis < x.rank() && !empty; ++axis) {
    if (x.shape[axis] == 0) invalid("axis ", axis, " is empty, so there is nothing to sample");
    // This also bounds the filter's width by twice the axis.
    const double length = scales[axis] * static_cast<double>(x.shape[axis]);
    if (!(length >= 0.5 && length < 0x1p56)) {
      invalid("the scale ", scales[axis], " would give axis ", axis, " a length of ", length);
    }
  }
  if (call.integer("interpolation") == SW_INTERPOLATE_LINEAR) {
    call.need_dtype(0, "x, for linear interpolation,", floats());
    if (call.integer("rounding") != SW_ROUND_HALF_TO_EVEN) {
      invalid("\"rounding\" must be half_to_even for linear interpolation, which rounds nothing");
    }
  } else if (call.integer("antialias") != 0) {
    invalid("\"antialias\" needs linear interpolation");
  }
  return {{x.dtype, sizes}};
}

struct ResizedAxis {
  int64_t input;
  int64_t output;
  double scale;

  double source(int64_t mapping, int64_t index) const {
    const auto i = static_cast<double>(index);
    const auto in = static_cast<double>(input);
    const auto out = static_cast<double>(output);
    const double centred = (i + 0.5) / scale - 0.5;
    switch (mapping) {
      case SW_MAP_HALF_PIXEL: return centred;
      case SW_MAP_HALF_PIXEL_SYMMETRIC: return in / 2 * (1 - out / (scale * in)) + centred;
      case SW_MAP_PYTORCH_HALF_PIXEL: return output == 1 ? 0 : centred;
      case SW_MAP_ALIGN_CORNERS: return output == 1 ? 0 : i * (in - 1) / (out - 1);
      default: return i / scale;
    }
  }

  double clamped(double index) const {
    return std::clamp(index, 0.0, static_cast<double>(input - 1));
  }
};

// For a position that is not negative, so away from zero is up.
double rounded(double position, int64_t rounding) {
  const double below = std::floor(position);
  const double rest = position - below;
  switch (rounding) {
    case SW_ROUND_FLOOR:
    case SW_ROUND_TOWARD_ZERO: return below;
    case SW_ROUND_CEIL: return std::ceil(position);
    case SW_ROUND_HALF_DOWN: return below + (rest > 0.5 ? 1 : 0);
    case SW_ROUND_HALF_TO_EVEN: return std::nearbyint(position);
    default: return below + (rest >= 0.5 ? 1 : 0);
  }
}

Term nearest(Expansion& e, const Term& x, int64_t axis, const ResizedAxis& sizes) {
  check_table(sizes.output);
  Floats indices;
  indices.reserve(sizes.output);
  for (int64_t i = 0; i < sizes.output; ++i) {
    const double position = sizes.clamped(sizes.source(e.integer("mapping"), i));
    indices.push_back(rounded(position, e.integer("rounding")));
  }
  return gather(x, axis, e.literal({SW_I64, {sizes.output}}, indices));
}

Term linear(Expansion& e, const Term& x, int64_t axis, const ResizedAxis& sizes) {
  const double reach = e.integer("antialias") != 0 && sizes.scale < 1 ? 1 / sizes.scale : 1;
  const auto taps = static_cast<int64_t>(std::ceil(2 * reach));
  check_table(sizes.output, taps);
  Floats indices;
  Floats weights;
  indices.reserve(sizes.output * taps);
  weights.reserve(sizes.output * taps);
  for (int64_t i = 0; i < sizes.output; ++i) {
    const double centre = sizes.source(e.integer("mapping"), i);
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double index = std::floor(centre - reach) + 1 + static_cast<double>(tap);
      const double weight = std::max(0.0, 1 - std::abs(index - centre) / reach);
      // A tap of weight 0 is skipped. Index -1 reads a zero, so an infinity cannot make it NaN.
      indices.push_back(weight > 0 ? sizes.clamped(index) : -1);
      weights.push_back(weight);
      total += weight;
    }
    for (auto weight = weights.end() - taps; weight != weights.end(); ++weight) *weight /= total;
  }
  const Term samples = gather(x, axis, e.literal({SW_I64, {sizes.output, taps}}, indices));
  Ints aligned(x.rank() + 1 - axis, 1);
  aligned[0] = sizes.output;
  aligned[1] = taps;
  const Term factors = broadcast(e.literal({x.dtype(), aligned}, weights), samples.shape());
  return reduce(samples * factors, SW_REDUCE_SUM, {axis + 1});
}

Terms expand_resize(Expansion& e) {
  const Type result{e.operand(0).dtype(), e.ints("sizes")};
  if (result.count() == 0) return {e.literal(result, {})};
  const bool is_linear = e.integer("interpolation") == SW_INTERPOLATE_LINEAR;
  Term x = is_linear ? e.operand(0).widened() : e.operand(0);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const ResizedAxis sizes{x.shape()[axis], result.shape[axis], e.floats("scales")[axis]};
    if (sizes.input == sizes.output && sizes.scale == 1) continue;
    x = is_linear ? linear(e, x, axis, sizes) : nearest(e, x, axis, sizes);
  }
  return {cast(x, result.dtype)};
}

bool is_nearest(const Attributes& resize) {
  return resize.integer("interpolation") == SW_INTERPOLATE_NEAREST;
}

AxisFlow resize_axes(const AxisQuery& q) {
  return only_if(
      q.ints("sizes")[q.axis] == q.node.shape(0)[q.axis] && q.floats("scales")[q.axis] == 1,
      q.first_to(q.axis, "sizes"));
}

}  // namespace

OpDefs resize_ops() {
  return {
      {.id = {SW_OP_RESIZE, "resize", Since{1}},
       .signature = unary(),
       .meaning = "Along each axis, output index i samples x at a position c, computed in f64. "
                  "nearest rounds c and clamps it. linear, for floats, weighs each whole j by "
                  "1 - |j - c| / r where that is positive, scales the weights to a sum of 1, and "
                  "reads x at j clamped. r is 1 / scale when an antialiased axis shrinks, else 1.",
       .dtypes = every_dtype(),
       .attributes = {ints_attribute("sizes", "The result's shape."),
                      {"scales", SW_ATTRIBUTE_FLOATS,
                       "For each axis, the scale s; usually out / in."},
                      choice_attribute(
                          "interpolation", "How x is sampled.",
                          {{"nearest", SW_INTERPOLATE_NEAREST}, {"linear", SW_INTERPOLATE_LINEAR}}),
                      choice_attribute(
                          "mapping",
                          "half_pixel: c = (i + 0.5) / s - 0.5. half_pixel_symmetric: in / 2 * "
                          "(1 - out / (s * in)), plus that. pytorch_half_pixel: half_pixel, "
                          "but 0 if out is 1. align_corners: i * (in - 1) / (out - 1), but 0 "
                          "if out is 1. asymmetric: i / s.",
                          {{"half_pixel", SW_MAP_HALF_PIXEL},
                           {"half_pixel_symmetric", SW_MAP_HALF_PIXEL_SYMMETRIC},
                           {"pytorch_half_pixel", SW_MAP_PYTORCH_HALF_PIXEL},
                           {"align_corners", SW_MAP_ALIGN_CORNERS},
                           {"asymmetric", SW_MAP_ASYMMETRIC}}),
                      rounding_attribute("For nearest; half_to_even for linear."),
                      flag_attribute("antialias", "For linear: widen the filter when shrinking.")},
       .accuracy = Accuracy{.level = SW_ACCURACY_SUM, .only_picks = is_nearest},
       .check = check_resize,
       .kind = composite(expand_resize),
       .gradient = decomposition_gradient,
       .axes = resize_axes},
  };
}

}  // namespace samewise::core
