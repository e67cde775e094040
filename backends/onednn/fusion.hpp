// Which nodes run as one step.
#pragma once

#include "ops/ops.hpp"

namespace samewise::onednn {

// Only the last node's results are needed outside a group. It is one of: a node alone; elementwise
// nodes; a float convolution or matmul, and the nodes that make its epilogue; or a pattern. A
// TrainingGroup is one too, and has more results.
struct Group {
  // Gets the views of all values, by id.
  using Lower = std::function<View(Plan&, const Views&)>;

  std::vector<Node> nodes;
  Epilogue epilogue = {};  // Without its addend, which has no view yet.
  const sw_value* addend = nullptr;
  Lower lower = nullptr;  // Of a pattern.
};

// The groups, in an order in which they can run. `known` has, by id, the views of the constants
// and of their views; the nodes that make those are left out.
std::vector<Group> fuse(const sw_subgraph& subgraph, Plan& plan, const Views& known);

}  // namespace samewise::onednn
