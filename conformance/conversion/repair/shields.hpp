// Keeps ONNX Runtime's optimiser from quantising again what a repair has put back.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::conformance::conversion {

// It quantises the weights of a product between a DequantizeLinear and a QuantizeLinear; and the
// operand of a Transpose before a QuantizeLinear, also for the model's outputs. Such a node gets
// its operand through a Sum of that alone, since an Identity would be optimised away. The names of
// the restored nodes start with `prefix`.
void add_shields(onnx::Definition& graph, const std::string& prefix);

}  // namespace samewise::conformance::conversion
