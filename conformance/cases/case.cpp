#include "conformance/cases/case.hpp"

#include <map>

namespace samewise::conformance {
namespace {

template <class T>
const T& attribute_value(const Node& node, std::string_view name) {
  for (const Attribute& attribute : node.attributes) {
    const T* value = std::get_if<T>(&attribute.value);
    if (value != nullptr && attribute.name == name) return *value;
  }
  throw Error(SW_INVALID_ARGUMENT,
              op_name(node.op) + " has no attribute \"" + std::string(name) + "\" of that kind");
}

int result_count(const Node& node) {
  if (!node.bodies.empty()) return static_cast<int>(node.bodies.back()->outputs.size());
  if (node.op == SW_OP_LSTM || node.op == SW_OP_GRU) return node.op == SW_OP_LSTM ? 3 : 2;
  if (node.op == SW_OP_BATCH_NORM_GRAD) return 3;
  if (node.op == SW_OP_BATCH_NORM) return node.integer("training") != 0 ? 3 : 1;
  return node.op == SW_OP_SORT || node.op == SW_OP_TOP_K || node.op == SW_OP_DROPOUT ? 2 : 1;
}

sw_dtype tested_dtype(const Node& node, const Tensors& operands) {
  if (node.has("type")) return node.integer("type");
  if (!node.bodies.empty() && operands.empty()) return 0;
  return operands.at(node.op == SW_OP_SELECT ? 1 : 0).dtype();
}

// Tracing a body leaves nodes behind, which no output needs and nothing could compute.
std::vector<const sw_node*> nodes_that_count(const sw_graph_info& info) {
  std::vector<const sw_node*> nodes(info.nodes, info.nodes + info.node_count);
  const auto is_of_tracing = [](const sw_node* node) {
    return node->op == SW_OP_BODY_INPUT || sw_node_body(node, 0) != nullptr;
  };
  if (std::ranges::none_of(nodes, is_of_tracing)) return nodes;
  std::vector<bool> is_needed(info.value_count);
  for (const sw_value* output : std::span(info.outputs, info.output_count))
    is_needed[output->id] = true;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const std::span results((*node)->outputs, (*node)->output_count);
    if (std::ranges::none_of(results,
                             [&](const sw_value* y) -> bool { return is_needed[y->id]; })) {
      *node = nullptr;
      continue;
    }
    for (const sw_value* x : std::span((*node)->inputs, (*node)->input_count))
      is_needed[x->id] = true;
  }
  std::erase(nodes, nullptr);
  return nodes;
}

Case case_from(const sw_graph_info& info, const Tensors& inputs);

std::shared_ptr<const Case> body_from(const sw_graph_info& info) {
  static uint64_t zero = 0;
  Tensors inputs;
  for (const sw_value* x : std::span(info.inputs, info.input_count)) {
    inputs.push_back(Tensor::wrap(x->dtype, shape_of(*x), Ints(x->rank, 0), &zero));
  }
  return std::make_shared<const Case>(case_from(info, inputs));
}

Case case_from(const sw_graph_info& info, const Tensors& inputs) {
  if (inputs.size() != info.input_count) {
    throw Error(SW_INVALID_ARGUMENT, "the graph has " + std::to_string(info.input_count) +
                                         " inputs, but got " + std::to_string(inputs.size()));
  }
  Case c;
  std::map<uint64_t, Ref> refs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    refs[info.inputs[i]->id] = c.input(inputs[i], info.input_names[i]);
  }
  const auto ref_of = [&](const sw_value* value) {
    if (!refs.contains(value->id)) refs[value->id] = c.constant(Constant(*value).read());
    return refs[value->id];
  };
  std::vector<const sw_node*> tested;
  for (const sw_node* node : nodes_that_count(info)) {
    if (node->op == SW_OP_CUSTOM) {
      throw Error(SW_INVALID_ARGUMENT,
                  "the custom op " + std::string(node->op_name) + " has no bounds to be judged by");
    }
    Refs operands;
    for (uint64_t i = 0; i < node->input_count; ++i) operands.push_back(ref_of(node->inputs[i]));
    const int index = c.add(node->op, operands, attributes_of(*node)).node;
    c.nodes.back().name = node->name;
    for (uint64_t i = 0; const sw_graph* body = sw_node_body(node, i); ++i) {
      c.nodes.back().bodies.push_back(body_from(*sw_graph_describe(body)));
    }
    for (uint64_t i = 0; i < node->output_count; ++i) {
      refs[node->outputs[i]->id] = {index, static_cast<int>(i)};
    }
    if (node->op != SW_OP_BROADCAST || info.node_count == 1) tested.push_back(node);
  }
  for (uint64_t i = 0; i < info.output_count; ++i) c.outputs.push_back(ref_of(info.outputs[i]));
  if (tested.size() == 1) c.op = tested[0]->op;
  if (!tested.empty()) {
    const sw_node& first = *tested[0];
    const bool by_result = first.op == SW_OP_SELECT || sw_node_body(&first, 0) != nullptr ||
                           sw_node_attribute(&first, "type") != nullptr;
    c.dtype = (by_result ? first.outputs : first.inputs)[0]->dtype;
  }
  return c;
}

}  // namespace

std::string op_name(sw_op op) {
  const sw_op_info* info = sw_op_by_id(op);
  return info != nullptr ? info->name : "";
}

std::string choice_name(const Node& node, std::string_view attribute) {
  for (const sw_attribute_info* info :
       std::span(node.info().attributes, node.info().attribute_count)) {
    for (const sw_choice* choice : std::span(info->choices, info->choice_count)) {
      if (info->name == attribute && choice->value == node.integer(attribute)) return choice->name;
    }
  }
  return "";
}

bool Node::has(std::string_view attribute) const {
  return std::ranges::find(attributes, attribute, &Attribute::name) != attributes.end();
}

int64_t Node::integer(std::string_view attribute) const {
  return attribute_value<int64_t>(*this, attribute);
}

double Node::real(std::string_view attribute) const {
  return attribute_value<double>(*this, attribute);
}

const std::string& Node::text(std::string_view attribute) const {
  return attribute_value<std::string>(*this, attribute);
}

const Ints& Node::ints(std::string_view attribute) const {
  return attribute_value<Ints>(*this, attribute);
}

const std::vector<double>& Node::reals(std::string_view attribute) const {
  return attribute_value<std::vector<double>>(*this, attribute);
}

Node Node::with(Attribute attribute) const {
  Node changed = *this;
  const auto found = std::ranges::find(changed.attributes, attribute.name, &Attribute::name);
  if (found == changed.attributes.end()) {
    changed.attributes.push_back(std::move(attribute));
  } else {
    *found = std::move(attribute);
  }
  return changed;
}

Ref Case::input(Tensor tensor, std::string name) {
  sources.push_back({std::move(tensor), false, std::move(name)});
  return {Ref::no_node, static_cast<int>(sources.size()) - 1};
}

Ref Case::constant(Tensor tensor, std::string name) {
  const Ref ref = input(std::move(tensor), std::move(name));
  sources.back().is_constant = true;
  return ref;
}

Ref Case::add(sw_op node_op, Refs operands, Attributes attributes) {
  nodes.push_back({node_op, std::move(operands), std::move(attributes)});
  return {static_cast<int>(nodes.size()) - 1, 0};
}

Tensors Case::inputs() const {
  Tensors list;
  for (const Source& source : sources) {
    if (!source.is_constant) list.push_back(source.tensor);
  }
  return list;
}

BuiltGraph Case::build() const {
  BuiltGraph built;
  const Graph& g = built.graph;
  for (const Source& source : sources) {
    const Tensor& tensor = source.tensor;
    const std::string name =
        source.name.empty() ? "x" + std::to_string(built.sources.size()) : source.name;
    built.sources.push_back(source.is_constant ? g.constant(tensor.plain())
                                               : g.input(name, tensor.dtype(), tensor.shape()));
  }
  for (const Node& node : nodes) {
    Values operands;
    for (const Ref ref : node.inputs) operands.push_back(built[ref]);
    g.name_nodes(node.name);
    std::vector<Graph> bodies;
    for (const auto& body : node.bodies) bodies.push_back(body->graph());
    built.results.push_back(g.add_control(node.op, bodies, operands, node.attributes));
  }
  for (size_t i = 0; i < outputs.size(); ++i) g.output("y" + std::to_string(i), built[outputs[i]]);
  return built;
}

Case Case::pruned() const {
  std::vector<int> node_index(nodes.size(), -1);
  std::vector<int> source_index(sources.size(), -1);
  const auto slot = [&](Ref& ref) -> int& { return ref.is_source() ? ref.index : ref.node; };
  const auto entry = [&](Ref ref) -> int& {
    return (ref.is_source() ? source_index : node_index)[slot(ref)];
  };
  for (const Ref ref : outputs) entry(ref) = 0;
  for (size_t i = nodes.size(); i-- > 0;) {
    if (node_index[i] < 0) continue;
    for (const Ref ref : nodes[i].inputs) entry(ref) = 0;
  }

  Case kept = *this;
  kept.sources.clear();
  kept.nodes.clear();
  for (size_t i = 0; i < sources.size(); ++i) {
    if (source_index[i] < 0) continue;
    source_index[i] = static_cast<int>(kept.sources.size());
    kept.sources.push_back(sources[i]);
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (node_index[i] < 0) continue;
    node_index[i] = static_cast<int>(kept.nodes.size());
    kept.nodes.push_back(nodes[i]);
    for (Ref& ref : kept.nodes.back().inputs) slot(ref) = entry(ref);
  }
  for (Ref& ref : kept.outputs) slot(ref) = entry(ref);
  if (kept.nodes.size() != nodes.size() || kept.sources.size() != sources.size()) {
    kept.onnx_model.clear();
    kept.onnx_path.clear();
  }
  return kept;
}

Case Case::from(const Graph& graph, const Tensors& inputs) {
  return case_from(graph.info(), inputs);
}

Case Case::of(Node node, const Tensors& operands) {
  Case c;
  c.op = node.op;
  c.dtype = tested_dtype(node, operands);
  node.inputs.clear();
  for (const Tensor& operand : operands) node.inputs.push_back(c.input(operand));
  for (int i = 0; i < result_count(node); ++i) c.outputs.push_back({0, i});
  c.nodes.push_back(std::move(node));
  return c;
}

}  // namespace samewise::conformance
