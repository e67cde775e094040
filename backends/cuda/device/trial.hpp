// Trying a library's engine on the card before a plan relies on it. The libraries' notes do not
// tell: cuDNN's fast engines keep NaN through relu without promising to, while others turn -inf
// into 0, multiply a neighbouring group's NaN by zero, or round to 16 bits between two additions.
#pragma once

#include "device/card.hpp"

namespace samewise::cuda {

// Whether the engine runs, passes infinities and NaN to just the results that they belong to, and
// rounds once.
bool passes_conv_trial(Card& card, cudnnHandle_t handle, const ConvProblem& problem,
                       const ConvEngine& engine);

// Whether an engine with a bias and an addend rounds once.
bool passes_gemm_trial(Card& card, const GemmCall& product, const GemmEngine& engine);

}  // namespace samewise::cuda
