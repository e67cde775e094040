// What is known, while tracing, of the integers that a loop's body computes from its counter.
#pragma once

#include "import/lowering.hpp"
#include "trace/constant_folder.hpp"

namespace samewise::onnx {

// The number of the trip, inside a body that runs at most `trips` times.
class LoopCounter {
 public:
  // Before the body is traced.
  LoopCounter(Value counter, int64_t trips);

  // Nothing unless the value is a short list of i64 that is linear in the counter.
  std::optional<Progression> progression_of(const Value& value, ConstantFolder& folder) const;

 private:
  Value counter_;
  int64_t trips_;
  size_t first_node_;
};

}  // namespace samewise::onnx
