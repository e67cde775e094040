// The number of a Loop's trip, as its body and the random ops inside it get it.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

// A scalar, unless the body declares a vector, as some exporters do and ONNX Runtime follows.
inline Shape trip_shape(const Definition& body) {
  const bool is_vector =
      !body.inputs.empty() && body.inputs[0].shape && body.inputs[0].shape->size() == 1;
  return is_vector ? Shape{1} : Shape();
}

// After its own operands, the step of such a node has the trip of each Loop around it, and its
// lowering gets one i64 that is made of those.
bool draws_random_numbers(const Node& node);

}  // namespace samewise::onnx
