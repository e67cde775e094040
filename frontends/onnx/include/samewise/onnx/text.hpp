// For writing models as text: libonnx's parser, its checker, and the versions of its ops.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

// Nodes in ONNX's text syntax. Only those of subgraphs are checked against that opset.
std::vector<Node> parse_nodes(const std::string& text, int64_t opset);

// The number of a type that the syntax calls "float" or "int4". 0 if there is none.
int64_t element_type_in_text(const std::string& name);

// A weight of 2- or 4-bit integers, from a vector of u8.
Weight packed_weight(int64_t element_type, const Shape& shape, const Tensor& bytes);

// Throws if libonnx's checker or its strict shape inference refuses the model. Nodes of a form
// that libonnx does not know are passed over.
void check_strictly(std::string_view model_bytes);

// One version of an op's schema.
struct OpVersion {
  struct Attribute {
    bool is_required = false;
    AttributeValue usual = {};  // A ForeignAttribute if there is no default.
  };

  int64_t first_opset = 0;
  int64_t last_opset = 0;
  std::vector<bool> optional_operands = {};  // One for each; a variadic one counts once.
  std::vector<bool> optional_results = {};
  std::map<std::string, Attribute> attributes = {};
};

// Oldest first, without the deprecated ones. None if the op has no schema.
std::vector<OpVersion> versions_of(const std::string& domain, const std::string& op_type);

}  // namespace samewise::onnx
