// Writing a graph as an ONNX model.
#pragma once

#include <samewise/cpp/graph.hpp>
#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

// What becomes of a composite that ONNX has no op for. The suite refuses it, so that whoever runs a
// model is judged on the op itself.
enum class Composites { decompose, refuse };

// Each node becomes the ONNX op that has its meaning. Where there is none, this throws SW_DECLINED
// with the reason.
// The opset is the oldest from 18 on that has those ops for those types.
//
// ONNX and Samewise part ways on an index that is negative or out of range. So indices must be
// constants, or inputs whose elements are in `inputs`, and the model is right for those elements.
// But a `gather` that clamps takes any indices, through a Clip, unless composites are refused.
Definition export_graph(const Graph& graph, const Tensors& inputs = {},
                        Composites composites = Composites::decompose);

}  // namespace samewise::onnx
