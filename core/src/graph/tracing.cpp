#include "graph/tracing.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace samewise::core {
namespace {

using NodeSet = std::unordered_set<const Node*>;

// The nodes that must run in the body. For a loop, that leaves out loop-invariant nodes, unless
// they have bodies of their own: those may never end, and the loop may make no trip.
NodeSet nodes_inside(const Graph& graph, const Trace& trace, bool is_loop) {
  NodeSet inside;
  size_t first = std::min(trace.first_node, graph.nodes().size());
  for (const Value* parameter : trace.parameters) {
    const Node* node = parameter->producer;
    if (node == nullptr || !node->is_parameter() || !inside.insert(node).second) {
      invalid("a body's inputs must come from sw_graph_add_body_input, and differ");
    }
    first = std::min(first, node->index);
  }
  for (size_t index = first; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    const bool stays =
        index >= trace.first_node && !node.is_parameter() && (!is_loop || node.inner);
    if (stays || std::ranges::any_of(node.operands, [&](const Value* operand) {
          return inside.contains(operand->producer);
        })) {
      inside.insert(&node);
    }
  }
  return inside;
}

// The nodes that the outputs need, in the graph's order, back to the values where `stops` is true.
template <class Stops>
std::vector<const Node*> needed_nodes(const Values& outputs, Stops stops) {
  NodeSet seen;
  std::vector<const Node*> nodes;
  Values wanted(outputs.rbegin(), outputs.rend());
  while (!wanted.empty()) {
    const Value* value = wanted.back();
    wanted.pop_back();
    if (value->elements || stops(value) || !seen.insert(value->producer).second) continue;
    const Node* node = nodes.emplace_back(value->producer);
    wanted.insert(wanted.end(), node->operands.rbegin(), node->operands.rend());
  }
  std::ranges::sort(nodes, {}, &Node::index);
  return nodes;
}

// The values that the bodies capture from the enclosing graph.
Values captures_of(const Graph& graph, std::span<const Trace> traces, bool is_loop) {
  Values captures;
  std::unordered_set<const Value*> known;
  for (const Trace& trace : traces) {
    const NodeSet inside = nodes_inside(graph, trace, is_loop);
    needed_nodes(trace.results, [&](const Value* value) {
      const Node* node = value->producer;
      if (inside.contains(node)) return false;
      // A broadcast costs a backend nothing where it is read, but as an operand it is written out.
      if (node != nullptr && node->op == SW_OP_BROADCAST) return false;
      if (known.insert(value).second) captures.push_back(value);
      return true;
    });
  }
  return captures;
}

}  // namespace

std::shared_ptr<const Graph> cut_body(const Values& inputs, const Values& outputs) {
  auto body = std::make_shared<Graph>();
  std::unordered_map<const Value*, const Value*> copies;
  for (const Value* input : inputs) copies.emplace(input, &body->add_input("", input->type));
  const auto nodes = needed_nodes(outputs, [&](const Value* v) { return copies.contains(v); });
  const auto copy_of = [&](const Value* value) {
    const Value*& copy = copies[value];
    if (copy == nullptr) copy = &body->add_constant(value->elements);
    return copy;
  };
  for (const Node* node : nodes) {
    Values operands;
    for (const Value* operand : node->operands) operands.push_back(copy_of(operand));
    const Values& results = body->add_copy(*node, node->name, operands).results;
    for (size_t i = 0; i < results.size(); ++i) copies.emplace(node->results[i], results[i]);
  }
  for (const Value* output : outputs) body->add_output("", *copy_of(output));
  return body;
}

const Node& add_traced(Graph& graph, sw_op op, std::string_view name, Values operands,
                       Attributes attributes, std::span<const Trace> traces) {
  const Values captures = captures_of(graph, traces, op != SW_OP_COND);
  Bodies bodies;
  for (const Trace& trace : traces) {
    Values inputs = trace.parameters;
    inputs.insert(inputs.end(), captures.begin(), captures.end());
    bodies.push_back(cut_body(inputs, trace.results));
  }
  operands.insert(operands.end(), captures.begin(), captures.end());
  return graph.add_control(op, name, operands, std::move(attributes), std::move(bodies));
}

}  // namespace samewise::core
