// A model as it is run by a backend that has no kernels for 16-bit floats.
#pragma once

#include <samewise/onnx/model.hpp>

namespace samewise::conformance::conversion {

// With f32 in the place of f16 and bf16, also at its ports. Nothing if it has neither.
std::optional<onnx::Model> in_f32(const onnx::Model& model);

}  // namespace samewise::conformance::conversion
