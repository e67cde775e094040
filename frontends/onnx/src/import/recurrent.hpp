#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

// ONNX Runtime's DynamicQuantizeLSTM.
Values lower_quantised_lstm(Call& call);

}  // namespace samewise::onnx
