#include "conformance/cases/case.hpp"

#include <map>

namespace samewise::conformance {
namespace {

// Tracing a body leaves nodes behind, which no output needs and nothing could compute.
std::vector<const sw_node*> needed_nodes(const sw_graph_info& info) {
  std::vector<const sw_node*> nodes(info.nodes, info.nodes + info.node_count);
  const auto is_from_a_body = [](const sw_node* node) {
    return node->op == SW_OP_BODY_INPUT || sw_node_body(node, 0) != nullptr;
  };
  if (std::ranges::none_of(nodes, is_from_a_body)) return nodes;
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

std::shared_ptr<const Case> body_from(const sw_graph_info& info) {
  static uint64_t zero = 0;
  Tensors inputs;
  for (const sw_value* x : std::span(info.inputs, info.input_count)) {
    inputs.push_back(Tensor::wrap(x->dtype, shape_of(*x), Ints(x->rank, 0), &zero));
  }
  return std::make_shared<const Case>(Case::from(info, inputs));
}

}  // namespace

Case Case::from(const sw_graph_info& info, const Tensors& inputs) {
  if (inputs.size() != info.input_count) {
    throw Error(SW_INVALID_ARGUMENT, "the graph has " + std::to_string(info.input_count) +
                                         " inputs, but got " + std::to_string(inputs.size()));
  }
  Case c;
  std::map<uint64_t, Ref> refs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    refs[info.inputs[i]->id] =
        c.input(inputs[i], info.input_names != nullptr ? info.input_names[i] : "");
  }
  const auto ref_of = [&](const sw_value* value) {
    if (!refs.contains(value->id)) refs[value->id] = c.constant(Constant(*value).read());
    return refs[value->id];
  };
  int tested = 0;
  for (const sw_node* node : needed_nodes(info)) {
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
    if (node->op == SW_OP_BROADCAST && info.node_count > 1) continue;
    c.op = ++tested == 1 ? node->op : 0;
    if (tested > 1) continue;
    const sw_dtype operand = node->input_count > 0 ? node->inputs[0]->dtype : 0;
    c.dtype = tested_dtype(c.nodes.back(), operand, node->outputs[0]->dtype);
  }
  for (uint64_t i = 0; i < info.output_count; ++i) c.outputs.push_back(ref_of(info.outputs[i]));
  return c;
}

std::string op_name(sw_op op) {
  const sw_op_info* info = sw_op_by_id(op);
  return info != nullptr ? info->name : "";
}

sw_dtype tested_dtype(const Node& node, sw_dtype first_operand, sw_dtype first_result) {
  const bool has_condition = first_operand == SW_BOOL && node.info().min_operands > 1 &&
                             (node.info().traits & SW_TRAIT_ELEMENTWISE) != 0;
  return has_condition || node.has("type") || !node.bodies.empty() ? first_result : first_operand;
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

Values Case::output_last_node() {
  Values results = std::move(build().results.back());
  const int last = static_cast<int>(nodes.size()) - 1;
  for (int i = 0; i < std::ssize(results); ++i) outputs.push_back({last, i});
  return results;
}

void Case::take_graph(Case other) {
  sources = std::move(other.sources);
  nodes = std::move(other.nodes);
  outputs = std::move(other.outputs);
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

Case Case::of(Node node, const Tensors& operands) {
  Case c{.op = node.op};
  node.inputs.clear();
  for (const Tensor& operand : operands) node.inputs.push_back(c.input(operand));
  c.nodes.push_back(std::move(node));
  const sw_dtype result = c.output_last_node().at(0).dtype();
  c.dtype = tested_dtype(c.nodes[0], operands.empty() ? 0 : operands[0].dtype(), result);
  return c;
}

}  // namespace samewise::conformance
