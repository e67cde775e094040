// Resize as tables of taps that are computed while tracing, for what core's `resize` lacks.
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

// These extend core's choices.
constexpr int64_t interpolate_cubic = -1;
constexpr int64_t map_crop = -1;
constexpr int64_t map_half_pixel_for_nearest = -2;

struct ResizeRules {
  int64_t interpolation;
  int64_t mapping = SW_MAP_ASYMMETRIC;
  int64_t rounding = SW_ROUND_FLOOR;
  bool antialias = false;
  bool excludes_outside = false;
  double cubic_coefficient = 0;
  double extrapolation = 0;  // For positions that a crop puts outside the axis.
};

struct ResizedAxis {
  int64_t size;  // Of the result.
  double scale;
  double crop_start = 0;
  double crop_end = 1;
};

// x holds floats, unless the interpolation is nearest.
Value filter_axis(const Value& x, int64_t axis, const ResizedAxis& target,
                  const ResizeRules& rules);

}  // namespace samewise::onnx
