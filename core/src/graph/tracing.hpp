// Control nodes whose bodies were built in the graph itself. See sw_graph_add_traced.
#pragma once

#include "graph/graph.hpp"

namespace samewise::core {

struct Trace {
  size_t first_node;
  Values parameters;
  Values results;
};

const Node& add_traced(Graph& graph, sw_op op, std::string_view name, Values operands,
                       Attributes attributes, std::span<const Trace> traces);

// A graph of the nodes that lie between some values of another, and that the outputs need.
std::shared_ptr<const Graph> cut_body(const Values& inputs, const Values& outputs);

}  // namespace samewise::core
