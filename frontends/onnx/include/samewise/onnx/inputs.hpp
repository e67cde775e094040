// Making up the inputs of a model.
#pragma once

#include <samewise/onnx/model.hpp>

namespace samewise::onnx {

using DimensionSizes = std::map<std::string, int64_t>;

// Fills the empty entries of `inputs`, which has one for each of the model's. Floats are standard
// normal, and integers are rows of the table that they pick from, or else 0 or 1. Masks, positions,
// lengths and caches are known by their names, and fit the tokens. An open dimension has its size
// in `sizes` or in a given input; docs/onnx.md has the sizes that it gets otherwise.
void make_missing_inputs(const Model& model, DimensionSizes sizes, uint64_t seed, Tensors& inputs);

}  // namespace samewise::onnx
