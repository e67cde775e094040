// The ops that only training has: batch norm on the batch's own statistics, and the gradients of
// batch norm and pooling.
#pragma once

#include <span>

#include "ops/ops.hpp"

namespace samewise::onednn {

// Whether the node is one of them. An empty batch norm is left to its decomposition.
bool is_training_op(const Node& node);

// One of those ops, with the nodes that it absorbs: batch_norm [add] [relu]; or relu's gradient,
// [add] compare select, before batch_norm_grad. The members can all run in the op's place.
struct TrainingGroup {
  size_t place;
  std::vector<size_t> members;  // Indices of nodes, in rising order.
};

// `readers` has, by value, the nodes that read it, and an index past the last for an output.
// `known` has the views of the constants.
std::vector<TrainingGroup> training_groups(const sw_subgraph& subgraph,
                                           const std::vector<Readers>& readers, const Plan& plan,
                                           const Views& known);

// For the nodes of such a group. `views` is by value, and gets the results.
void lower_training(Plan& plan, std::span<const Node> nodes, Views& views);

// What follows a batch norm: y = max(normalised + addend, 0).
struct NormEnding {
  std::optional<View> addend;
  bool rectifies = false;
};
Views lower_batch_norm(Plan& plan, const Node& node, const Views& in, const NormEnding& ending);

// What comes before its gradient: dy = gate <= 0 ? 0 : in[4] + addend. With a gate, that dy is a
// fourth result.
struct NormOpening {
  std::optional<View> addend;
  std::optional<View> gate;
};
Views lower_batch_norm_grad(Plan& plan, const Node& node, const Views& in,
                            const NormOpening& opening);

View lower_pool_grad(Plan& plan, const Node& node, const Views& in);

}  // namespace samewise::onednn
