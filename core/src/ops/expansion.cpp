#include "ops/expansion.hpp"

#include "base/literal.hpp"
#include "graph/graph.hpp"

namespace samewise::core {

Expansion::Expansion(const Node& node, Graph& graph) : Attributes(node.attrs), graph_(graph) {
  for (const Value* operand : node.operands) {
    operands_.emplace_back(*this, graph.add_input("", operand->type));
  }
}

void Expansion::define(const Node& node, Graph& definition) {
  Expansion expansion(node, definition);
  const Terms results = node.def->kind.decompose(expansion);
  for (size_t i = 0; i < node.results.size(); ++i) {
    if (results.at(i).type() != node.results[i]->type) {
      fail(SW_INTERNAL_ERROR, "the decomposition of ", node.op_name, " gives ",
           results[i].type().text(), ", not ", node.results[i]->type.text());
    }
    definition.add_output("", results[i].value());
  }
}

Terms Expansion::add_node(sw_op op, const Terms& operands, std::vector<Attribute> attributes) {
  Values values;
  for (const Term& operand : operands) values.push_back(&operand.value());
  Terms results;
  for (const Value* result : graph_.add_node(op, name_, values, {std::move(attributes)}).results) {
    results.emplace_back(*this, *result);
  }
  return results;
}

Term Expansion::add(sw_op op, const Terms& operands, std::vector<Attribute> attributes) {
  return add_node(op, operands, std::move(attributes))[0];
}

Term Expansion::literal(const Type& type, const Floats& numbers) {
  const auto tensor = Ref<Tensor>::make(type, nullptr);
  for (size_t i = 0; i < numbers.size(); ++i) {
    encode(type.dtype, numbers[i], tensor->origin() + i * element_size(type.dtype));
  }
  return {*this, graph_.add_constant(Ref<Constant>::make(tensor))};
}

Term Expansion::filled(const Type& type, double number) {
  return broadcast(literal({type.dtype, {}}, {number}), type.shape);
}

Term Expansion::iota(const Ints& shape, int64_t axis) {
  return add(SW_OP_IOTA, {}, {{"type", int64_t{SW_I64}}, {"shape", shape}, {"axis", axis}});
}

Terms Expansion::inline_graph(const Graph& body, const Terms& operands) {
  Values copies(body.values().size());
  for (size_t i = 0; i < operands.size(); ++i) copies[body.inputs()[i].id] = &operands[i].value();
  const auto copy_of = [&](const Value& value) {
    if (copies[value.id] == nullptr) copies[value.id] = &graph_.add_constant(value.elements);
    return copies[value.id];
  };
  const std::vector<bool> live = body.live_nodes();
  for (const Node& node : body.nodes()) {
    if (!live[node.index]) continue;
    Values in;
    for (const Value* operand : node.operands) in.push_back(copy_of(*operand));
    const Node& copy = graph_.add_copy(node, *node.name != '\0' ? node.name : name_.c_str(), in);
    for (size_t i = 0; i < copy.results.size(); ++i) copies[node.results[i]->id] = copy.results[i];
  }
  Terms outputs;
  for (size_t i = 0; i < body.outputs().size(); ++i) {
    outputs.emplace_back(*this, *copy_of(body.outputs()[i]));
  }
  return outputs;
}

void check_table(int64_t rows, int64_t columns) {
  constexpr int64_t max_entries = int64_t{1} << 26;
  const int64_t entries = checked_mul(rows, columns);
  if (entries > max_entries) {
    invalid("it needs a table of ", entries, " entries; the limit is ", max_entries);
  }
}

}  // namespace samewise::core
