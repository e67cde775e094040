#include "graph/graph.hpp"

#include "base/abi_arguments.hpp"

using namespace samewise::core;

SharedAttributes::SharedAttributes(Attributes attributes) : Attributes(std::move(attributes)) {
  exposed_.reserve(list.size());
  pointers_.reserve(list.size());
  for (const Attribute& attribute : list) {
    pointers_.push_back(&exposed_.emplace_back(attribute.exposed()));
  }
}

std::shared_ptr<const SharedAttributes> SharedAttributes::of(Attributes attributes) {
  // Never destroyed, since another thread may still run while the process exits.
  static const SharedAttributes* const none = new SharedAttributes({});
  if (attributes.list.empty()) return {std::shared_ptr<void>(), none};
  return std::make_shared<const SharedAttributes>(std::move(attributes));
}

const char* samewise::core::copy_text(std::pmr::memory_resource& memory, std::string_view text) {
  auto* copy = static_cast<char*>(memory.allocate(text.size() + 1, 1));
  copy[text.copy(copy, text.size())] = 0;
  return copy;
}

void Ports::add(const char* name, const Value& value) {
  // `values_` grows last, so a failure leaves only spare entries in the others.
  names_.resize(size());
  exposed_.resize(size());
  names_.push_back(name);
  exposed_.push_back(&value);
  values_.push_back(&value);
}

std::string Ports::label(std::string_view role, size_t index) const {
  return *names_[index] == 0 ? join(role, " ", index) : node_label(role, names_[index]);
}

Value& sw_graph::add_value(const Type& type) {
  Value& value = values_.emplace_back(type);
  static_cast<sw_value&>(value) = {.struct_size = sizeof(sw_value),
                                   .id = values_.size() - 1,
                                   .dtype = type.dtype,
                                   .rank = static_cast<uint32_t>(type.rank()),
                                   .shape = value.type.shape.data()};
  refresh();
  return value;
}

const Value& sw_graph::add_input(std::string_view name, const Type& type) {
  all_or_nothing([&] { inputs_.add(keep_name(name), add_value(type)); });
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
  all_or_nothing([&] { outputs_.add(keep_name(name), value); });
  refresh();
}

const char* sw_graph::keep_name(std::string_view name) {
  if (name != last_name_) last_name_ = {copy_text(memory_, name), name.size()};
  return last_name_.data();
}

const Node& sw_graph::append(Operation operation, std::string_view name, const Values& operands,
                             const Types& results) {
  constexpr size_t max_nodes = size_t{1} << 24U;
  const size_t count = (nodes_.empty() ? 0 : nodes_.back().expanded_count) + 1 +
                       (operation.inner ? operation.inner->expanded_nodes : 0);
  if (count > max_nodes) {
    invalid("the graph would have ", count, " nodes, with those in bodies; the limit is ",
            max_nodes);
  }
  return all_or_nothing([&]() -> const Node& {
    Node& node = nodes_.emplace_back(std::move(operation));
    node.index = nodes_.size() - 1;
    node.expanded_count = count;
    node.preferred_device = preferred_device();
    node.operands = operands;
    for (const Type& type : results) {
      Value& result = add_value(type);
      result.producer = &node;
      node.results.push_back(&result);
    }
    auto& exposed = node.exposed_values_;
    exposed.assign(operands.begin(), operands.end());
    for (const Value* result : node.results) exposed.push_back(result);
    const OpDef* def = node.def;
    static_cast<sw_node&>(node) = {
        .struct_size = sizeof(sw_node),
        .op = def != nullptr ? def->id.op : sw_op{SW_OP_CUSTOM},
        .op_version = def != nullptr ? def->id.since : node.custom->version,
        .op_name = def != nullptr ? def->id.name : node.custom->name.c_str(),
        .name = keep_name(name),
        .inputs = exposed.data(),
        .input_count = operands.size(),
        .outputs = exposed.data() + operands.size(),
        .output_count = node.results.size(),
        .attributes = node.shared_attrs->exposed(),
        .attribute_count = node.attrs.list.size()};
    node_list_.push_back(&node);
    refresh();
    return node;
  });
}

const Node& sw_graph::add_node(sw_op op, std::string_view name, const Values& operands,
                               Attributes attributes) {
  const OpDef* def = find_op(op);
  if (def == nullptr) {
    invalid(node_label("node", name), ": op ", op, " is not in this release's op set, ", SW_OPSET);
  }
  Call call{std::move(attributes)};
  call.operands.reserve(operands.size());
  for (const Value* operand : operands) call.operands.push_back(operand->type);
  const Types results = check_node(*def, name, call);
  return append({def, SharedAttributes::of({std::move(call.list)})}, name, operands, results);
}

const Value& sw_graph::add_parameter(const Type& type) {
  return *append({&body_input_op(), SharedAttributes::of({})}, "", {}, Types{type}).results[0];
}

const Node& sw_graph::add_copy(const Node& node, std::string_view name, const Values& operands) {
  Types results;
  for (const Value* result : node.results) results.push_back(result->type);
  return append(node, name, operands, results);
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

std::vector<bool> sw_graph::live_nodes(const Values& results) const {
  std::vector<bool> live(nodes_.size());
  const auto keep = [&](const Value& value) {
    if (value.producer != nullptr) live[value.producer->index] = true;
  };
  for (const Value* result : results) keep(*result);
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
           .inputs = inputs_.exposed(),
           .input_names = inputs_.names(),
           .input_count = inputs_.size(),
           .outputs = outputs_.exposed(),
           .output_names = outputs_.names(),
           .output_count = outputs_.size(),
           .value_count = values_.size(),
           .preferred_device = preferred_device()};
}
