#include "graph/tracing.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace samewise::core {
namespace {

using NodeSet = std::unordered_set<const Node*>;

// The nodes that must run in the body. For a loop, that leaves out what is the same at each trip,
// unless it has bodies of its own: those may never end, and the loop may make no trip.
NodeSet nodes_inside(const Graph& graph, const Trace& trace, bool is_loop) {
  NodeSet inside;
  size_t first = std::min(trace.first_node, graph.nodes().size());
  for (const Value* parameter : trace.parameters) {
    const Node* node = parameter->producer;
    if (node == nullptr || !node->is_parameter() || !inside.insert(node).second) {
      invalid("a body's parameters must come from sw_graph_add_parameter, and differ");
    }
    first = std::min(first, node->index);
  }
  for (size_t index = first; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    const bool stays =
        index >= trace.first_node && !node.is_parameter() && (!is_loop || node.definitions);
    if (stays || std::ranges::any_of(node.operands, [&](const Value* operand) {
          return inside.contains(operand->producer);
        })) {
      inside.insert(&node);
    }
  }
  return inside;
}

// The values that bodies take from around them, in the order in which they were found.
struct Captures {
  Values list;
  std::unordered_set<const Value*> known;
};

// What the trace's results need, in the graph's order.
std::vector<const Node*> needed_nodes(const Trace& trace, const NodeSet& inside,
                                      Captures& captures) {
  NodeSet seen;
  std::vector<const Node*> nodes;
  Values wanted(trace.results.rbegin(), trace.results.rend());
  while (!wanted.empty()) {
    const Value* value = wanted.back();
    wanted.pop_back();
    if (value->elements) continue;
    const Node* node = value->producer;
    // A broadcast costs a backend nothing where it is read, but as an operand it is written out.
    if (node == nullptr || !(inside.contains(node) || node->op == SW_OP_BROADCAST)) {
      if (captures.known.insert(value).second) captures.list.push_back(value);
    } else if (!node->is_parameter() && seen.insert(node).second) {
      nodes.push_back(node);
      wanted.insert(wanted.end(), node->operands.rbegin(), node->operands.rend());
    }
  }
  std::ranges::sort(nodes, {}, &Node::index);
  return nodes;
}

std::shared_ptr<const Graph> body_of(const Trace& trace, const std::vector<const Node*>& nodes,
                                     const Values& captures) {
  auto body = std::make_shared<Graph>();
  std::unordered_map<const Value*, const Value*> copies;
  for (const Values* inputs : {&trace.parameters, &captures}) {
    for (const Value* input : *inputs) copies.emplace(input, &body->add_input("", input->type));
  }
  const auto copy_of = [&](const Value* value) {
    const Value*& copy = copies[value];
    if (copy == nullptr) copy = &body->add_constant(value->elements);
    return copy;
  };
  for (const Node* node : nodes) {
    Values operands;
    for (const Value* operand : node->operands) operands.push_back(copy_of(operand));
    const Values& results = body->add_copy(*node, node->name, operands).results;
    for (size_t i = 0; i < results.size(); ++i) copies[node->results[i]] = results[i];
  }
  for (const Value* result : trace.results) body->add_output("", *copy_of(result));
  return body;
}

}  // namespace

const Node& add_traced(Graph& graph, sw_op op, std::string_view name, Values operands,
                       Attributes attributes, std::span<const Trace> traces) {
  Captures captures;
  std::vector<std::vector<const Node*>> nodes;
  for (const Trace& trace : traces) {
    nodes.push_back(needed_nodes(trace, nodes_inside(graph, trace, op != SW_OP_COND), captures));
  }
  Bodies bodies;
  for (size_t i = 0; i < traces.size(); ++i) {
    bodies.push_back(body_of(traces[i], nodes[i], captures.list));
  }
  operands.insert(operands.end(), captures.list.begin(), captures.list.end());
  return graph.add_control(op, name, operands, std::move(attributes), std::move(bodies));
}

}  // namespace samewise::core
