// The elements of a tensor line.
#pragma once

#include "conformance/cases/onnx/draft.hpp"
#include "conformance/cases/random.hpp"

namespace samewise::conformance::onnx_text {

// A packed type comes unpacked, as i8 or u8.
Tensor elements_of(const TensorLine& line, Random& random);
onnx::Weight weight_of(const TensorLine& line, Random& random);

}  // namespace samewise::conformance::onnx_text
