// Composites that a frontend defines.
#include <algorithm>

#include "graph/graph.hpp"

using namespace samewise::core;

namespace {

// Expanding custom composites recurses, and can double the nodes at each level.
constexpr size_t max_custom_depth = 32;
constexpr size_t max_custom_nodes = size_t{1} << 22U;

void measure(Custom& custom) {
  for (const Node& node : custom.definition->nodes()) {
    custom.depth = std::max(custom.depth, node.custom ? node.custom->depth + 1 : 1);
    custom.expanded_nodes += node.custom ? node.custom->expanded_nodes + 1 : 1;
  }
  if (custom.depth > max_custom_depth || custom.expanded_nodes > max_custom_nodes) {
    invalid("it nests ", custom.depth, " deep and expands to ", custom.expanded_nodes,
            " nodes; the limits are ", max_custom_depth, " and ", max_custom_nodes);
  }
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
  Custom custom{std::string(op_name), version};
  try {
    check_custom_call(op_name, definition, operands, attributes);
    custom.definition = definition.clone();
    measure(custom);
  } catch (const Error& error) {
    fail(error.status(), node_label(op_name, name), ": ", error.what());
  }
  Types results;
  for (size_t i = 0; i < definition.outputs().size(); ++i) {
    results.push_back(definition.outputs()[i].type);
  }
  Node node;
  node.custom = std::make_shared<const Custom>(std::move(custom));
  node.operands = operands;
  node.settings = std::move(attributes);
  return append(std::move(node), name, results);
}

std::shared_ptr<const Graph> sw_graph::clone() const {
  auto copy = std::make_shared<Graph>();
  Values copies(values_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    copies[inputs_[i].id] = &copy->add_input(inputs_.names()[i], inputs_[i].type);
  }
  for (const Value& value : values_) {
    if (value.elements) copies[value.id] = &copy->add_constant(value.elements);
  }
  for (const Node& node : nodes_) {
    Values operands;
    for (const Value* operand : node.operands) operands.push_back(copies[operand->id]);
    const Values& results = copy->add_copy(node, node.name, operands).results;
    for (size_t i = 0; i < results.size(); ++i) copies[node.results[i]->id] = results[i];
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    copy->add_output(outputs_.names()[i], *copies[outputs_[i].id]);
  }
  return copy;
}
