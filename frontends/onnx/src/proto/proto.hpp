// The interface to protobuf and libonnx. Only this folder includes their headers.
#pragma once

#include <samewise/onnx/definition.hpp>
#include <samewise/onnx/files.hpp>

namespace samewise::onnx {

// What ONNX's schema says about a node.
struct Schema {
  int64_t version = 0;       // The opset that brought this form of the op; 0 if there is no schema.
  bool is_obsolete = false;  // The op changed its form by opset 7.
  AttributeMap defaults = {};
  bool has_body = false;  // ONNX defines the op by a function.
};

// Lives as long as the process.
const Schema& schema_of(const Node& node, int64_t opset);

// The function that defines the node's op, for its attributes and for operands of these types and
// ranks. It has one input for each operand, and one output for each result that has a name.
Definition function_body(const Node& node, int64_t opset, const std::vector<Port>& operands);

// Whether that opset has the op, for these types. 0 stands for an operand that is left out.
bool schema_takes(const std::string& op_type, int64_t opset, const std::vector<sw_dtype>& operands,
                  const std::vector<sw_dtype>& results);

// From a name such as "FLOAT". 0 if there is none.
int64_t element_type_named(const std::string& name);

// The bits of each element of INT4, UINT4, INT2 and UINT2, and else 0. Such a weight has no
// `dtype`, and its `constant` has the packed bytes.
inline int64_t packed_bits(const Weight& weight) {
  if (!weight.constant) return 0;
  return weight.foreign_type.ends_with("INT4") ? 4 : weight.foreign_type.ends_with("INT2") ? 2 : 0;
}

NamedTensor parse_tensor_proto(std::string_view content);
std::string format_tensor_proto(const NamedTensor& tensor);

}  // namespace samewise::onnx
