// Trying a cuDNN engine on the card before a plan relies on it.
#pragma once

#include "device/card.hpp"

namespace samewise::cuda {

// Whether the engine runs, and passes infinities and NaN to just the results that they belong to.
// cuDNN's notes do not tell: its fast engines keep NaN through relu without promising to, while
// others turn -inf into 0, or multiply a neighbouring group's NaN by zero.
bool passes_trial(Card& card, cudnnHandle_t handle, const ConvProblem& problem,
                  const ConvEngine& engine);

}  // namespace samewise::cuda
