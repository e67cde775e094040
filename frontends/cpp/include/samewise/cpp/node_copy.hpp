// Repeating a node in another graph.
#pragma once

#include <samewise/cpp/graph.hpp>

namespace samewise::detail {

// Adds a node with the name, op and attributes of `node`. `body`, if given, replaces its bodies.
inline const sw_node& add_copy(const Graph& graph, const sw_node& node,
                               const std::vector<const sw_value*>& operands,
                               const Graph* body = nullptr) {
  std::vector<const sw_graph*> bodies;
  while (const sw_graph* next = sw_node_body(&node, bodies.size())) bodies.push_back(next);
  if (body != nullptr) bodies = {body->get()};
  const bool is_custom = node.op == SW_OP_CUSTOM;
  const sw_node_args args{sizeof(sw_node_args),
                          node.op,
                          is_custom ? node.op_version : 0,
                          node.name,
                          operands.data(),
                          operands.size(),
                          node.attributes,
                          node.attribute_count,
                          is_custom ? node.op_name : nullptr,
                          bodies.data(),
                          bodies.size()};
  const sw_node* copy = nullptr;
  check(sw_graph_add_node(graph.get(), &args, &copy));
  return *copy;
}

}  // namespace samewise::detail
