// The size of a model's weights.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::conformance::conversion {

// Of initializers and tensor attributes, also in subgraphs.
struct WeightBytes {
  uint64_t all = 0;
  uint64_t narrow = 0;  // Of types of 16 bits or fewer.

  static WeightBytes of(const onnx::Definition& graph);
};

}  // namespace samewise::conformance::conversion
