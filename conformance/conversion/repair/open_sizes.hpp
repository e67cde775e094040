// The two models on other sizes than the sample's, which show what a repair must leave open.
#pragma once

#include "conformance/conversion/alignment.hpp"

namespace samewise::conformance::conversion {

// A call that the converted model takes.
struct ResizedCall {
  using Shapes = std::unordered_map<std::string, Shape>;

  Tensors inputs;  // In the original's form: the sample's, repeated or cut short along each axis.
  Shapes converted;
  Shapes original = {};     // Empty if that does not take the call.
  bool is_for_runs = true;  // Or else it is only there for its shapes.
};

struct OpenSizes {
  std::vector<ResizedCall> calls = {};
  // Whether a size that is the same in all calls is the same for any inputs.
  bool is_complete = true;

  static OpenSizes of(const Alignment& alignment);
};

}  // namespace samewise::conformance::conversion
