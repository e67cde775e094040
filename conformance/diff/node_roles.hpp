// The parts that ONNX nodes play in a conversion.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::conformance {

// Cast, QuantizeLinear and the like: the result stands for the same numbers.
bool only_converts(const onnx::Node& node);
// Reshape, Transpose and the like: the result has the operand's elements.
bool only_moves(const onnx::Node& node);
// It makes or reads quantised numbers.
bool is_quantised_op(const onnx::Node& node);

}  // namespace samewise::conformance
