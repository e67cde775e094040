// The samples of a `diff`, from the inputs that its user gave.
#pragma once

#include <samewise/onnx/inputs.hpp>

#include "conformance/diff/diff.hpp"

namespace samewise::conformance {

// All samples are in memory at once.
inline constexpr uint32_t most_made_up_samples = 1000;

struct MadeUpInputs {
  onnx::DimensionSizes sizes = {};
  uint64_t seed = 0;
  uint32_t samples = 0;  // Each has the next seed. 0: as many as are given.
};

// Makes up the empty inputs of the given samples, of which there is at least one. A size that the
// user did not give is the converted model's, if there is one and it fixes that size. Throws, and
// names the sample, if one of several does not fit the model.
std::vector<Sample> complete_samples(const onnx::Model& model, const onnx::Model* converted,
                                     std::vector<Sample> given, const MadeUpInputs& made_up);

}  // namespace samewise::conformance
