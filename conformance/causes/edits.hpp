// Changes to a case that find out what a failure depends on.
#pragma once

#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

inline bool has_model(const Case& c) { return !c.onnx_model.empty() || !c.onnx_path.empty(); }
// It keeps the strides and the alignment.
Tensor narrowed(const Tensor& tensor, size_t axis, int64_t start, int64_t length);

// The elements of all sources.
int64_t size_of(const Case& c);
// The nodes that do more than broadcast.
int64_t computing_nodes(const Case& c);

bool is_one_elementwise_node(const Case& c);

// Each of these gives nothing if there is nothing to change. An edit of the graph or of the inputs'
// shapes drops the case's ONNX model, and its earlier calls.
std::optional<Case> with_plain_inputs(Case c);
std::optional<Case> without_constants(Case c);
std::optional<Case> without_broadcasts(const Judge& judge, Case c);
// Replaces the chosen nodes by inputs that hold their results. Nothing if none is chosen.
std::optional<Case> with_results_of(const Judge& judge, Case c,
                                    const std::function<bool(const Case&, int node)>& is_chosen);

// An elementwise case on these of its elements. Nothing if it has another form.
std::optional<Case> as_vector(Case c, const Ints& elements);

// One node, on the reference's values. Broadcasts that feed it stay.
Case node_alone(const Judge& judge, const Case& c, int node);

// The smallest case found for which `still_fails` holds. A trial costs 1, and more if it is large.
Case shrunk(const Judge& judge, Case c, const std::function<bool(const Case&)>& still_fails,
            double budget);

}  // namespace samewise::conformance
