// The seam to protobuf and libonnx. Only this folder includes their headers.
#pragma once

#include <samewise/onnx/definition.hpp>
#include <samewise/onnx/files.hpp>

namespace samewise::onnx {

// What ONNX's schema says about a node.
struct Schema {
  int64_t version = 0;       // The opset that brought this form of the op; 0 if there is no schema.
  bool is_obsolete = false;  // The op changed its form by opset 7.
  AttributeMap defaults = {};
};

struct Parsed {
  Definition definition;        // With the nodes in the file's order, and as they are named there.
  std::vector<Schema> schemas;  // One for each node.
};

// Both check each node against its schema.
Parsed load_model_proto(const std::string& path);
Parsed parse_model_proto(std::string_view content);

// Whether that opset has the op, for these types. 0 stands for an operand that is left out.
bool schema_takes(const std::string& op_type, int64_t opset, const std::vector<sw_dtype>& operands,
                  const std::vector<sw_dtype>& results);

NamedTensor parse_tensor_proto(std::string_view content);
std::string format_tensor_proto(const NamedTensor& tensor);

}  // namespace samewise::onnx
