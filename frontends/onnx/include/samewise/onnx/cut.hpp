// Taking some nodes out of a model, as a model of their own.
#pragma once

#include <samewise/onnx/model.hpp>

namespace samewise::onnx {

// The named nodes exactly as the model has them, in its order and its opset. What they read from
// elsewhere becomes a weight if it follows from constants and shapes alone, and else an input with
// its traced shape. Tensors keep their names. With no `outputs`, those are the results that the
// rest of the model needs, and the first result of each node that nothing reads.
Definition cut(const Model& model, const Trace& trace, const Names& nodes,
               const Names& outputs = {});

// For a repro that may be shared: each float weight becomes seeded noise between its least and its
// greatest element. Single numbers stay, such as an epsilon, and so does what decides a shape.
Definition with_made_up_weights(Definition definition, uint64_t seed);

}  // namespace samewise::onnx
