// Interpolating images at positions that are computed at run time.
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

// One of the elements along an axis that a position draws on.
struct Tap {
  Value index;        // i64. One that is out of range reads zero.
  Value weight = {};  // Empty for 1.
};
using Taps = std::vector<Tap>;

// Brings a position that is far outside an axis nearer, with all its taps still outside. So an
// infinite one reads zeros too.
Value near_axis(const Value& position, int64_t size);
Taps linear_taps(const Value& position);
// Keys's cubic convolution kernel, with a = -0.75.
Taps cubic_taps(const Value& position);

// `images` is [count, channels, sizes...], and there is a list of taps for each of those sizes.
// `image`, the indices and the weights broadcast to one shape. The result has that shape, and then
// the channels. The weighted elements are combined by `op`.
Value interpolate(const Value& images, const Value& image, const std::vector<Taps>& taps,
                  sw_op op = SW_OP_ADD);

}  // namespace samewise::onnx
