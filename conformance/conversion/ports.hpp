// Which inputs and outputs of a converted model are which of the original's.
#pragma once

#include <samewise/onnx/inputs.hpp>

#include "conformance/conversion/match.hpp"

namespace samewise::conformance::conversion {

// Ports are paired by name, and those that are left in their order. Their types may differ, and so
// may the place of the channels.
class PortPairs {
 public:
  // Throws if the converted model has an input that the original lacks, or shares no output.
  PortPairs(const onnx::Model& original, const onnx::Model& converted);

  // For each of the converted model's inputs, the place of the original's.
  const std::vector<size_t>& inputs() const { return inputs_; }
  // For each of the original's outputs, the place of the converted model's.
  const std::vector<std::optional<size_t>>& outputs() const { return outputs_; }

  // "a" with "b", for each pair whose names differ, where the order had to decide.
  onnx::Names guessed_pairs() const;

  // The sizes that the original leaves open, and the converted model does not.
  onnx::DimensionSizes fixed_sizes() const;

  Match input_match(size_t converted_input, const Tensors& original_inputs) const;
  Tensors converted_inputs(const Tensors& original_inputs) const;
  // The converted model's outputs in the order, the types and the layout of `expected`, which are
  // the original's. One that it lacks is as expected, and one of another shape stays as it is.
  Tensors original_outputs(const Tensors& expected, const Tensors& converted_outputs) const;

 private:
  onnx::Model original_;
  onnx::Model converted_;
  std::vector<size_t> inputs_;
  std::vector<std::optional<size_t>> outputs_;
};

// Of an output. Nothing if no change of layout gives the converted shape.
std::optional<Match> port_match(const std::string& original_name, const TensorForm& original,
                                const TensorForm& converted);

}  // namespace samewise::conformance::conversion
