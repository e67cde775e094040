// Groups the placed nodes into parts, and puts those in an order in which they can run.
#pragma once

#include "compile/placer.hpp"

namespace samewise::core {

struct NodeGroup {
  Device* device;                  // Null for a single node that is on no backend.
  std::vector<const Node*> nodes;  // In the graph's order.
};

std::vector<NodeGroup> partition(const PlacedGraph& placed);

}  // namespace samewise::core
