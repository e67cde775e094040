// What is lost before any node runs: in an input whose type or quantisation cannot hold the values.
#pragma once

#include "conformance/causes/cause.hpp"
#include "conformance/conversion/alignment.hpp"

namespace samewise::conformance::conversion {

struct InputLoss {
  std::string input;  // The converted model's.
  Cause cause;
  bool is_honest = false;
  Effect effect = {};  // Of the original's run on what the input holds.
};

std::vector<InputLoss> input_losses(const Alignment& alignment);

}  // namespace samewise::conformance::conversion
