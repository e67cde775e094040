// The forms that ops had before opset 7.
#pragma once

#include "import/lowering.hpp"
#include "trace/onnx_value.hpp"

namespace samewise::onnx {

// The same node in the terms of opset 7, which the lowerings read.
struct Upgraded {
  Node node;
  OnnxValue second_operand = {};  // If it changes. It is then the last.
};

Upgraded upgrade(Call call);

}  // namespace samewise::onnx
