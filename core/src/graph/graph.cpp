#include "graph/graph.hpp"

#include "base/foreign.hpp"

using namespace samewise::core;

void Ports::add(std::string_view name, const Value& value) {
  const size_t count = size();
  try {
    texts_.push_back(std::make_unique<std::string>(name));
    names_.push_back(texts_.back()->c_str());
    values_.push_back(&value);
  } catch (...) {
    texts_.resize(count);
    names_.resize(count);
    throw;
  }
}

std::string Ports::label(std::string_view role, size_t index) const {
  return texts_[index]->empty() ? join(role, " ", index) : node_label(role, *texts_[index]);
}

Value& sw_graph::add_value(const Type& type) {
  Value& value = values_.emplace_back(Value{{}, type});
  static_cast<sw_value&>(value) = {.struct_size = sizeof(sw_value),
                                   .id = values_.size() - 1,
                                   .dtype = type.dtype,
                                   .rank = static_cast<uint32_t>(type.rank()),
                                   .shape = value.type.shape.data()};
  refresh();
  return value;
}

const Value& sw_graph::add_input(std::string_view name, const Type& type) {
  const Mark before = mark();
  try {
    inputs_.add(name, add_value(type));
  } catch (...) {
    rewind(before);
    throw;
  }
  refresh();
  return values_.back();
}

const Value& sw_graph::add_constant(Ref<Constant> constant) {
  Value& value = add_value(constant->type());
  value.constant = constant.get();
  value.elements = std::move(constant);
  return value;
}

void sw_graph::forget_elements(const Value& value) {
  values_[value.id].constant = nullptr;
  values_[value.id].elements = {};
}

void sw_graph::add_output(std::string_view name, const Value& value) {
  outputs_.add(name, value);
  refresh();
}

const Node& sw_graph::add_node(sw_op op, std::string_view name, const Values& operands,
                               Attributes attributes) {
  Node node;
  node.def = find_op(op);
  if (node.def == nullptr) {
    invalid(node_label("node", name), ": op ", op, " is not in this release's op set, ", SW_OPSET);
  }
  Call call{std::move(attributes)};
  for (const Value* operand : operands) call.operands.push_back(operand->type);
  const Types results = check_node(*node.def, name, call);
  node.operands = operands;
  node.settings.list = std::move(call.list);
  return append(std::move(node), name, results);
}

const Value& sw_graph::add_parameter(const Type& type) {
  static const OpDef body_input{.op = SW_OP_BODY_INPUT, .name = "body_input"};
  Node node;
  node.def = &body_input;
  return *append(std::move(node), "", {type}).results[0];
}

const Node& sw_graph::add_copy(const Node& node, std::string_view name, const Values& operands) {
  Node copy;
  copy.def = node.def;
  copy.custom = node.custom;
  copy.definitions = node.definitions;
  copy.operands = operands;
  copy.settings = node.settings;
  Types results;
  for (const Value* result : node.results) results.push_back(result->type);
  return append(std::move(copy), name, results);
}

const Node& sw_graph::append(Node parts, std::string_view name, const Types& results) {
  const Mark before = mark();
  try {
    Node& node = nodes_.emplace_back(std::move(parts));
    node.index = before.nodes;
    node.preferred_device = preferred_device();
    node.name_ = name;
    for (const Type& type : results) {
      Value& result = add_value(type);
      result.producer = &node;
      node.results.push_back(&result);
    }
    auto& exposed = node.exposed_values_;
    exposed.assign(node.operands.begin(), node.operands.end());
    exposed.insert(exposed.end(), node.results.begin(), node.results.end());
    for (const Attribute& a : node.settings.list) node.exposed_attributes_.push_back(a.exposed());
    for (const sw_attribute& a : node.exposed_attributes_) node.attribute_list_.push_back(&a);
    const OpDef* def = node.def;
    static_cast<sw_node&>(node) = {
        .struct_size = sizeof(sw_node),
        .op = def != nullptr ? def->op : sw_op{SW_OP_CUSTOM},
        .op_version = def != nullptr ? def->since : node.custom->version,
        .op_name = def != nullptr ? def->name : node.custom->name.c_str(),
        .name = node.name_.c_str(),
        .inputs = exposed.data(),
        .input_count = node.operands.size(),
        .outputs = exposed.data() + node.operands.size(),
        .output_count = node.results.size(),
        .attributes = node.attribute_list_.data(),
        .attribute_count = node.attribute_list_.size()};
    node_list_.push_back(&node);
    refresh();
    return node;
  } catch (...) {
    rewind(before);
    throw;
  }
}

void sw_graph::rewind(const Mark& mark) {
  while (values_.size() > mark.values) values_.pop_back();
  while (nodes_.size() > mark.nodes) nodes_.pop_back();
  node_list_.resize(mark.nodes);
  refresh();
}

const Value& sw_graph::own(const sw_value* value, std::string_view what) const {
  const uint64_t id = need(value, what).id;
  if (id >= values_.size() || &values_[id] != value) invalid(what, " belongs to another graph");
  return values_[id];
}

Values sw_graph::own_all(std::span<const sw_value* const> values, std::string_view role) const {
  Values owned;
  owned.reserve(values.size());
  for (const sw_value* value : values) {
    const bool is_own =
        value != nullptr && value->id < values_.size() && &values_[value->id] == value;
    owned.push_back(is_own ? &values_[value->id] : &own(value, join(role, " ", owned.size())));
  }
  return owned;
}

std::vector<bool> sw_graph::live_nodes() const {
  std::vector<bool> live(nodes_.size());
  const auto keep = [&](const Value& value) {
    if (value.producer != nullptr) live[value.producer->index] = true;
  };
  for (size_t i = 0; i < outputs_.size(); ++i) keep(outputs_[i]);
  for (size_t index = nodes_.size(); index-- > 0;) {
    if (!live[index]) continue;
    for (const Value* operand : nodes_[index].operands) keep(*operand);
  }
  return live;
}

void sw_graph::refresh() {
  info_ = {.struct_size = sizeof info_,
           .nodes = node_list_.data(),
           .node_count = node_list_.size(),
           .inputs = inputs_.values(),
           .input_names = inputs_.names(),
           .input_count = inputs_.size(),
           .outputs = outputs_.values(),
           .output_names = outputs_.names(),
           .output_count = outputs_.size(),
           .value_count = values_.size(),
           .preferred_device = preferred_device()};
}
