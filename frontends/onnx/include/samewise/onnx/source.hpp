// Where in a user's program an exporter made a node from.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

// A field is empty if the file does not say.
struct NodeSource {
  std::string module = {};     // As PyTorch's `named_modules` has it: "encoder.layer.3.mlp".
  std::string line = {};       // "model.py:42: y = self.fc(x)", without the file's folders.
  std::string operation = {};  // "aten.linear.default".
};

// From the metadata of PyTorch's dynamo exporter, where the line is the innermost that is not
// PyTorch's own. Without that, the module follows from a name such as "/encoder/layer.0/Add".
NodeSource source_of(const Node& node);

}  // namespace samewise::onnx
