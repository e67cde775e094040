// The least that a kernel has to do, from its nodes alone. See sw_timing.
#pragma once

#include "graph/graph.hpp"

namespace samewise::core {

double flops_of(const Node& node);

// `nodes` are of one graph. `marks` has a 0 for each of its values, and is left so.
double bytes_of(std::span<const sw_node* const> nodes, std::vector<uint8_t>& marks);

}  // namespace samewise::core
