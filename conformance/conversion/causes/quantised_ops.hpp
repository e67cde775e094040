// The float op that each quantised op stands for, and where its scales and zero points are.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::conformance::conversion::causes {

struct QuantisedOp {
  static constexpr size_t none = 999;
  // Places among the node's operands. One that is not quantised has no scale.
  struct Operand {
    size_t data;
    size_t scale = none;
    size_t zero_point = none;
    int64_t axis = -1;  // Of several scales.
  };

  std::string op_type;
  std::vector<Operand> operands;
  size_t result_scale = none;  // Its zero point follows.
  size_t integer_bias = none;  // In units of the product of the first two scales.
  size_t added_bias = none;    // Floats, which the float op does not take.
  std::string domain = {};
};

// Nothing for another op, and for those that need more than a table.
std::optional<QuantisedOp> quantised_op(const onnx::Node& node);

}  // namespace samewise::conformance::conversion::causes
