// Nodes that hold graphs: control ops, and composites that a frontend defines.
#include <algorithm>

#include "graph/graph.hpp"
#include "ops/expansion.hpp"

using namespace samewise::core;

namespace {

// Compiling and running bodies recurses, and the nodes can double at each level.
constexpr size_t max_body_depth = 32;
constexpr size_t max_body_nodes = size_t{1} << 22U;

std::shared_ptr<const NodeBodies> measured(NodeBodies whole) {
  for (const auto& body : whole.bodies) {
    for (const Node& node : body->nodes()) {
      if (node.is_parameter()) invalid("a body depends on a body input that is not its own");
      const NodeBodies* inner = node.inner.get();
      whole.depth = std::max(whole.depth, inner != nullptr ? inner->depth + 1 : 1);
      whole.expanded_nodes += inner != nullptr ? inner->expanded_nodes + 1 : 1;
    }
  }
  if (whole.depth > max_body_depth || whole.expanded_nodes > max_body_nodes) {
    invalid("it nests ", whole.depth, " deep and expands to ", whole.expanded_nodes,
            " nodes; the limits are ", max_body_depth, " and ", max_body_nodes);
  }
  return std::make_shared<const NodeBodies>(std::move(whole));
}

Types types_of(const Ports& ports) {
  Types types;
  for (const Value* port : ports.list()) types.push_back(port->type);
  return types;
}

void check_custom_call(std::string_view op_name, const Graph& definition, const Values& operands,
                       const Attributes& attributes) {
  const size_t dot = op_name.find('.');
  if (dot == 0 || dot == std::string_view::npos || op_name.back() == '.') {
    invalid("its name must have the form vendor.name");
  }
  if (definition.outputs().size() == 0) invalid("its definition has no output");
  if (operands.size() != definition.inputs().size()) {
    invalid("it got ", operands.size(), " operands, but its definition has ",
            definition.inputs().size(), " inputs");
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i]->type != definition.inputs()[i].type) {
      invalid("operand ", i, " is ", operands[i]->type.text(), ", but its definition takes ",
              definition.inputs()[i].type.text());
    }
  }
  for (const Attribute& attribute : attributes.list) {
    if (attributes.find(attribute.name) != &attribute) {
      invalid("\"", attribute.name, "\" is given twice");
    }
  }
}

}  // namespace

const Node& sw_graph::add_custom(std::string_view op_name, uint32_t version,
                                 const Graph& definition, std::string_view name,
                                 const Values& operands, Attributes attributes) {
  Operation node;
  try {
    check_custom_call(op_name, definition, operands, attributes);
    node.inner = measured({{definition.clone()}});
  } catch (const Error& error) {
    fail(error.status(), node_label(op_name, name), ": ", error.what());
  }
  node.custom = std::make_shared<const Custom>(Custom{std::string(op_name), version});
  node.shared_attrs = SharedAttributes::of(std::move(attributes));
  return append(std::move(node), name, operands, types_of(definition.outputs()));
}

const Node& sw_graph::add_control(sw_op op, std::string_view name, const Values& operands,
                                  Attributes attributes, Bodies bodies,
                                  std::shared_ptr<const NodeBodies> extends) {
  Operation node;
  node.def = find_op(op);
  if (node.def == nullptr || !node.def->kind.is_control) {
    invalid(node_label(node.def != nullptr ? node.def->id.name : "node", name),
            ": it takes no body");
  }
  Call call{std::move(attributes)};
  for (const Value* operand : operands) call.operands.push_back(operand->type);
  for (const auto& body : bodies) {
    call.bodies.push_back({types_of(body->inputs()), types_of(body->outputs())});
  }
  const Types results = check_node(*node.def, name, call);
  try {
    node.inner = measured({.bodies = std::move(bodies), .extends = std::move(extends)});
  } catch (const Error& error) {
    fail(error.status(), node_label(node.def->id.name, name), ": ", error.what());
  }
  node.shared_attrs = SharedAttributes::of({std::move(call.list)});
  return append(std::move(node), name, operands, results);
}

Values sw_graph::add_copy_of(const Graph& other) {
  Expansion e(*this, "");
  Terms inputs;
  for (size_t i = 0; i < other.inputs_.size(); ++i) {
    inputs.emplace_back(e, add_input(other.inputs_.names()[i], other.inputs_[i].type));
  }
  Values outputs;
  for (const Term& output : e.inline_graph(other, inputs)) outputs.push_back(&output.value());
  return outputs;
}

std::unique_ptr<Graph> sw_graph::clone() const {
  auto copy = std::make_unique<Graph>();
  const Values outputs = copy->add_copy_of(*this);
  for (size_t i = 0; i < outputs.size(); ++i) copy->add_output(outputs_.names()[i], *outputs[i]);
  return copy;
}

std::shared_ptr<const Graph> samewise::core::decomposition_of(const Node& node) {
  if (node.custom) return node.inner->bodies[0];
  auto definition = std::make_shared<Graph>();
  Expansion::define(node, *definition);
  return definition;
}
