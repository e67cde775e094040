// How far apart a model's outputs may be, unless the user says.
#pragma once

#include "conformance/diff/split_model.hpp"

namespace samewise::conformance {

// Whether the model has quantised tensors or weights.
bool is_quantised(const onnx::Model& model);

// For the largest error over an output's largest value: 1e-3, or 5e-2 if the model computes in 16
// bits or is quantised.
double default_tolerance(const SplitModel& split, sw_allow allow);

}  // namespace samewise::conformance
