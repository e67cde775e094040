// Cases that are one ONNX node, for runners. The importer says what the node means, and the records
// of the ops that it is imported as give its bounds and what ONNX leaves open.
#pragma once

#include <samewise/onnx/model.hpp>

#include "conformance/cases/op_cases.hpp"

namespace samewise::conformance {

// An operand of the ONNX node. With no generator, it is left out.
struct OnnxOperand {
  Shape shape = {};
  Generator make = {};
  sw_dtype dtype = SW_F32;
  bool is_constant = false;
};

struct OnnxCases {
  CaseList& cases;

  // The id is "onnx/f32/TYPE-OPSET/name". `op` is the op that it is reported under, or 0.
  void add(sw_op op, const std::string& op_type, const std::string& name, int64_t opset,
           const std::vector<OnnxOperand>& operands, const onnx::AttributeMap& attributes = {},
           size_t results = 1) const;
};

}  // namespace samewise::conformance
