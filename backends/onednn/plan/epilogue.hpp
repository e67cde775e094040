// What a convolution or matmul absorbs: y = clamp(sum * scale + shift + addend).
#pragma once

#include "plan/view.hpp"

namespace samewise::onednn {

struct Epilogue {
  struct Bounds {
    float low, high;
  };

  std::vector<double> scale;  // For each output channel, or empty. It goes into the weights.
  std::vector<double> shift;  // Likewise. It is the bias.
  std::optional<View> addend;
  std::optional<Bounds> clamp;
};

}  // namespace samewise::onednn
