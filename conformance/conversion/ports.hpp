// Which inputs and outputs of a converted model are which of the original's.
#pragma once

#include <samewise/onnx/inputs.hpp>

#include "conformance/conversion/match.hpp"

namespace samewise::conformance::conversion {

// Only a tensor of so many axes has its channels moved.
inline constexpr int least_image_rank = 4;

// A `Match::order` for each of the converted model's inputs, and for each of the original's
// outputs. With none, inputs go by their shapes, and outputs stay.
struct Layouts {
  std::vector<Ints> inputs = {};
  std::vector<Ints> outputs = {};
};

inline bool puts_channels_last(const Ints& order) { return order.back() == 1; }
bool fits(const onnx::Port& port, const Shape& shape);

// Of no move and the two moves of the channels, those after which the ports' declared shapes are
// most alike.
std::vector<Ints> likeliest_orders(const onnx::Port& original, const onnx::Port& converted,
                                   size_t rank);

// Ports are paired by name, and those that are left in their order. Their types and their
// quantisation may differ, and so may the place of the channels.
class PortPairs {
 public:
  // Throws if the converted model has an input that the original lacks, or shares no output.
  PortPairs(const onnx::Model& original, const onnx::Model& converted, Layouts layouts = {});

  const onnx::Model& converted() const { return converted_; }
  // For each of the converted model's inputs, the place of the original's.
  const std::vector<size_t>& inputs() const { return inputs_; }
  // For each of the original's outputs, the place of the converted model's.
  const std::vector<std::optional<size_t>>& outputs() const { return outputs_; }

  // What a report must say of the pairs: guesses, layouts, quantisation, and inputs that have none.
  onnx::Names notes() const;

  // The sizes that the original leaves open, and the converted model does not.
  onnx::DimensionSizes fixed_sizes() const;

  // The likeliest of the orders that make an input of this shape fit.
  std::vector<Ints> input_orders(size_t converted_input, const Shape& shape) const;
  Match input_match(size_t converted_input, const Tensors& original_inputs) const;
  Tensors converted_inputs(const Tensors& original_inputs) const;
  // The converted model's outputs in the order, the types and the layout of `expected`, which are
  // the original's. One that it lacks is as expected, and one of another shape stays as it is. So
  // does one with values that the original's type cannot hold.
  Tensors original_outputs(const Tensors& expected, const Tensors& converted_outputs) const;
  // Nothing if the order, by default the layouts', does not give the converted shape.
  std::optional<Match> output_match(size_t original_output, const TensorForm& original,
                                    const TensorForm& converted,
                                    std::optional<Ints> order = {}) const;

 private:
  onnx::Names guessed_pairs() const;

  onnx::Model original_;
  onnx::Model converted_;
  Layouts layouts_;
  std::vector<size_t> inputs_;
  std::vector<std::optional<size_t>> outputs_;
};

}  // namespace samewise::conformance::conversion
