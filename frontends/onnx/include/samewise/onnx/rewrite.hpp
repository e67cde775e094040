// What it takes to write a model again with other nodes.
#pragma once

#include <functional>
#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

// The same graph in another opset, with the same names. libonnx converts the nodes whose op has
// another form there; `port_of` gives it the type and the rank of a tensor, where they are known.
// Throws SW_DECLINED if it cannot.
Definition with_opset(Definition definition, int64_t opset,
                      const std::function<Port(const std::string&)>& port_of);

// As `serialize`, for an edit of the model in `files` that has its ports. What a definition does
// not hold stays as in that file: the producer, the doc strings, the types of tensors, and the IR
// version unless that is too old. Local functions stay inlined.
std::string serialize_like(const Definition& definition, const ModelFiles& files);

}  // namespace samewise::onnx
