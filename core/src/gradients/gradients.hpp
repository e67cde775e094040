// Reverse-mode differentiation of a graph.
#pragma once

#include "graph/graph.hpp"

namespace samewise::core {

// See sw_graph_add_gradients. A null seed means ones.
Values add_gradients(Graph& graph, const Values& outputs, const Values& seeds,
                     const Values& inputs);

// The backward pass of a body. It takes the body's inputs, and then a seed for each output that is
// `seeded`. It computes again what it needs of the body, and gives the gradient of each input that
// is `wanted`. Only floats may be marked.
std::shared_ptr<const Graph> differentiate_body(const Graph& body, const std::vector<bool>& seeded,
                                                const std::vector<bool>& wanted);

// Whether a gradient passes through the op.
bool is_differentiable(const OpDef& def);

}  // namespace samewise::core
