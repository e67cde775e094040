// Making up the inputs of a model.
#pragma once

#include <samewise/onnx/model.hpp>

namespace samewise::onnx {

using DimensionSizes = std::map<std::string, int64_t>;

// Fills the empty entries of `inputs`, which has one for each of the model's. Floats are standard
// normal. Integers are 0 or 1, which is valid as a token, a mask and an index. An open dimension
// has its size in `sizes` or in a given input, and else 1.
void make_missing_inputs(const Model& model, DimensionSizes sizes, uint64_t seed, Tensors& inputs);

}  // namespace samewise::onnx
