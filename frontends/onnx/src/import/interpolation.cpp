#include "import/interpolation.hpp"

namespace samewise::onnx {
namespace {

constexpr size_t most_corners = 4096;

// A tap of each axis so far. The index is row-major over the images and those axes.
struct Corner {
  Value index;
  Value is_inside;
  Value weight = {};
};

std::vector<Corner> extended(const std::vector<Corner>& corners, const Taps& taps, int64_t size) {
  if (corners.size() * taps.size() > most_corners) {
    unsupported("each result would draw on at least {} elements; the limit is {}",
                corners.size() * taps.size(), most_corners);
  }
  std::vector<Corner> result;
  for (const Tap& tap : taps) {
    const Value is_inside = (tap.index >= 0) & (tap.index < size);
    for (const Corner& corner : corners) {
      result.push_back({corner.index * size + tap.index, corner.is_inside & is_inside,
                        corner.weight && tap.weight ? corner.weight * tap.weight
                        : tap.weight                ? tap.weight
                                                    : corner.weight});
    }
  }
  return result;
}

}  // namespace

Value near_axis(const Value& position, int64_t size) {
  return clip(position, -4, static_cast<double>(size) + 3);
}

Taps linear_taps(const Value& position) {
  const Value below = round(position, SW_ROUND_FLOOR);
  const Value index = cast(below, SW_I64);
  const Value rest = position - below;
  return {{index, 1 - rest}, {index + 1, rest}};
}

Taps cubic_taps(const Value& position) {
  constexpr double a = -0.75;
  const auto inner = [](const Value& d) { return (d * (a + 2) - (a + 3)) * d * d + 1; };
  // At the distance 1 + d.
  const auto outer = [](const Value& d) { return d * (1 - d) * (1 - d) * a; };
  const Taps two = linear_taps(position);
  return {{two[0].index - 1, outer(two[1].weight)},
          {two[0].index, inner(two[1].weight)},
          {two[1].index, inner(two[0].weight)},
          {two[1].index + 1, outer(two[0].weight)}};
}

Value interpolate(const Value& images, const Value& image, const std::vector<Taps>& taps,
                  sw_op op) {
  std::vector<Corner> corners = {{image, full(image.graph(), SW_BOOL, {}, 1)}};
  for (int64_t axis = 2; axis < images.rank(); ++axis) {
    corners = extended(corners, taps[axis - 2], size_of(images, axis));
  }
  const Value pixels = as_matrix(moveaxis(images, 1, -1), images.rank() - 1);
  Value result;
  for (const Corner& corner : corners) {
    Value term = gather(pixels, select(corner.is_inside, corner.index, -1), 0, SW_INDEX_FILL);
    if (corner.weight) term = term * expand_dims(corner.weight, -1);
    result = result ? elementwise(op, {result, term}) : term;
  }
  return result;
}

}  // namespace samewise::onnx
