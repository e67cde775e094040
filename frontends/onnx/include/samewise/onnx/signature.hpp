// The names that ONNX gives to an op's operands, results and attributes.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

struct Signature {
  struct Parameter {
    std::string name;
    bool is_optional = false;
  };
  struct Attribute {
    bool is_required = false;
    std::optional<AttributeValue> default_value = {};
  };

  int64_t version = 0;  // The opset that brought this form of the op; 0 if the op is unknown.
  std::vector<Parameter> operands = {};
  bool is_variadic = false;  // The last operand may repeat.
  Names results = {};
  std::map<std::string, Attribute, std::less<>> attributes = {};

  // Whether the node's operands and attributes are such as the op takes.
  bool admits(const Node& node) const;
};

// `opset` is that of ONNX's own domain. Of ONNX Runtime's ops, the imported ones are known, with
// the attributes whose defaults are plain numbers.
Signature signature_of(const Node& node, int64_t opset);

// The function by which ONNX defines the node's op, for operands of these types and ranks. It has
// an input for each operand, and an output for each result that has a name. Nothing if there is
// none.
std::optional<Definition> defining_function(const Node& node, int64_t opset,
                                            const std::vector<Port>& operands);

}  // namespace samewise::onnx
