// The trips of loops, and what else makes random ops draw new numbers.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

// A scalar, unless the body declares a vector, as some exporters do and ONNX Runtime follows.
inline Shape trip_shape(const Definition& body) {
  const bool is_vector =
      !body.inputs.empty() && body.inputs[0].shape && body.inputs[0].shape->size() == 1;
  return is_vector ? Shape{1} : Shape();
}

// After its own operands, the step of such a node has the trip of each Loop, Scan and SequenceMap
// around it, and its lowering gets one i64 that is made of those.
bool draws_random_numbers(const Node& node);

// A u32 [2] from the operating system, so also new in a forked child.
Tensor fresh_random_key();

}  // namespace samewise::onnx
