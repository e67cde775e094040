// What a convolution or matmul absorbs: y = clamp(sum * scale + shift + addend).
#pragma once

#include "kernels/tiles.hpp"
#include "plan/view.hpp"

namespace samewise::onednn {

struct Epilogue {
  std::vector<double> scale;  // For each output channel, or empty. It goes into the weights.
  std::vector<double> shift;  // Likewise. It is the bias.
  std::optional<View> addend;
  std::optional<Bounds> clamp;
};

}  // namespace samewise::onednn
