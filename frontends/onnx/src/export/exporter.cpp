#include "export/exporter.hpp"

#include <samewise/transforms.h>

#include <cmath>

#include "order.hpp"
#include "proto/proto.hpp"

namespace samewise::onnx {
namespace {

// From this opset on, the ops that are exported keep their operands and attributes.
constexpr int64_t first_export_opset = 18;
// Runtimes take a year or so to load a new opset.
constexpr int64_t last_export_opset = 24;

}  // namespace

Exporter::Exporter(const Graph& graph, const Tensors& inputs, Composites composites)
    : graph_(graph), composites_(composites), definition_{first_export_opset} {
  const sw_graph_info& info = graph.info();
  for (uint64_t i = 0; i < info.input_count; ++i) {
    const sw_value& input = *info.inputs[i];
    const std::string name = fresh(*info.input_names[i] ? info.input_names[i] : "x", input.dtype);
    names_[&input] = name;
    definition_.inputs.push_back(Port::fixed(name, input.dtype, shape_of(input)));
    if (i < inputs.size()) given_[&input] = inputs[i];
  }
  note_uses(info);
  for (uint64_t i = 0; i < info.output_count; ++i) {
    const sw_value& output = *info.outputs[i];
    const std::string name =
        fresh(*info.output_names[i] ? info.output_names[i] : "y", output.dtype);
    if (producers_.contains(&output)) names_.try_emplace(&output, name);
    definition_.outputs.push_back(Port::fixed(name, output.dtype, shape_of(output)));
  }
}

void Exporter::note_uses(const sw_graph_info& graph) {
  for (const sw_node* node : std::span(graph.nodes, graph.node_count)) {
    for (uint64_t i = 0; i < node->input_count; ++i) ++uses_[node->inputs[i]];
    for (uint64_t i = 0; i < node->output_count; ++i) producers_[node->outputs[i]] = node;
  }
  for (uint64_t i = 0; i < graph.output_count; ++i) ++uses_[graph.outputs[i]];
}

void Exporter::export_nodes(const sw_graph_info& graph) {
  for (const sw_node* node : std::span(graph.nodes, graph.node_count)) {
    node_ = node;
    within(node->op_name, [&] { export_node(); });
  }
}

Definition Exporter::finish() {
  export_nodes(graph_.info());
  for (size_t i = 0; i < definition_.outputs.size(); ++i) {
    const std::string source = name_of(*graph_.info().outputs[i]);
    const std::string& name = definition_.outputs[i].name;
    if (source != name) definition_.nodes.push_back({"Identity", {source}, {name}});
  }
  drop_unused();
  choose_opset();
  return in_order(std::move(definition_));
}

void Exporter::export_node() {
  if (const sw_attribute* type = sw_node_attribute(node_, "result_type");
      node_->op != SW_OP_CUSTOM && type != nullptr && is_float(operand(0).dtype) &&
      type->int_value != operand(0).dtype) {
    unsupported("in ONNX the result has the type of the operands");
  }
  if (export_elementwise(*this) || export_movement(*this) || export_layer(*this)) return;
  const sw_op_info* op = sw_op_by_id(node_->op);
  const bool is_composite =
      op != nullptr ? (op->traits & SW_TRAIT_COMPOSITE) != 0 : node_->op == SW_OP_CUSTOM;
  if (!is_composite || composites_ == Composites::refuse) unsupported("ONNX has no such op");
  export_decomposition(*node_);
}

void Exporter::export_decomposition(const sw_node& composite) {
  sw_graph* graph = nullptr;
  check(sw_node_decompose(&composite, &graph));
  decompositions_.push_back({graph, sw_graph_release});
  const sw_graph_info& pieces = *sw_graph_describe(graph);
  for (uint64_t i = 0; i < pieces.input_count; ++i) {
    const sw_value& given = *composite.inputs[i];
    names_[pieces.inputs[i]] = name_of(given);
    operands_[pieces.inputs[i]] = &given;
  }
  note_uses(pieces);
  export_nodes(pieces);
  for (uint64_t i = 0; i < pieces.output_count; ++i) {
    definition_.nodes.push_back(
        {"Identity", {name_of(*pieces.outputs[i])}, {name_of(*composite.outputs[i])}});
  }
}

// Broadcasts that became implicit, and convolutions that were written again with their bias.
void Exporter::drop_unused() {
  std::set<std::string> needed;
  for (const Port& output : definition_.outputs) needed.insert(output.name);
  std::vector<Node> kept;
  for (auto node = definition_.nodes.rbegin(); node != definition_.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs,
                             [&](const auto& name) { return needed.contains(name); })) {
      continue;
    }
    needed.insert(node->inputs.begin(), node->inputs.end());
    kept.push_back(*node);
  }
  definition_.nodes.assign(kept.rbegin(), kept.rend());
  std::erase_if(definition_.weights,
                [&](const auto& entry) { return !needed.contains(entry.first); });
}

void Exporter::choose_opset() {
  const auto types_of = [&](const Names& names) {
    std::vector<sw_dtype> types;
    for (const std::string& name : names) types.push_back(name.empty() ? 0 : types_.at(name));
    return types;
  };
  for (const Node& node : definition_.nodes) {
    const std::vector<sw_dtype> operands = types_of(node.inputs);
    while (!schema_takes(node.op_type, definition_.opset, operands, types_of(node.outputs))) {
      if (++definition_.opset <= last_export_opset) continue;
      std::string list;
      for (const sw_dtype dtype : operands) {
        if (dtype != 0) list += (list.empty() ? "" : ", ") + dtype_name(dtype);
      }
      unsupported("ONNX's {} does not take {}", node.op_type, list);
    }
  }
}

Ints Exporter::ints(const char* name) const {
  return std::get<Ints>(Attribute(*sw_node_attribute(node_, name)).value);
}

double Exporter::real(const char* name) const {
  const double number = sw_node_attribute(node_, name)->float_value;
  const double narrow = Tensor::from_doubles(SW_F32, {}, {number}).to_doubles()[0];
  if (narrow != number &&
      (result().dtype == SW_F64 || !std::isnormal(static_cast<float>(narrow)))) {
    unsupported("ONNX holds \"{}\" as an f32, and {} is none", name, number);
  }
  return narrow;
}

std::string Exporter::spelled(
    const char* name, std::initializer_list<std::pair<int64_t, const char*>> spellings) const {
  for (const auto& [value, spelling] : spellings) {
    if (value == integer(name)) return spelling;
  }
  unsupported("ONNX has no such \"{}\"", name);
}

const sw_node* Exporter::made_by(const sw_value& value, sw_op op) const {
  const auto found = producers_.find(&value);
  return found != producers_.end() && found->second->op == op ? found->second : nullptr;
}

const sw_value& Exporter::unbroadcast(const sw_value& value) const {
  const sw_value* source = &value;
  while (const sw_node* node = made_by(*source, SW_OP_BROADCAST)) source = node->inputs[0];
  return *source;
}

Tensor Exporter::elements(const sw_value& value) const {
  if (operands_.contains(&value)) return elements(*operands_.at(&value));
  if (value.constant != nullptr) return Constant(value).read();
  if (!given_.contains(&value)) {
    unsupported("ONNX agrees only on some values of an operand, and these are not known");
  }
  return given_.at(&value);
}

bool Exporter::has_elements(const sw_value& value) const {
  if (operands_.contains(&value)) return has_elements(*operands_.at(&value));
  return value.constant != nullptr || given_.contains(&value);
}

std::string Exporter::fresh(const std::string& wish, sw_dtype dtype) {
  std::string name = wish;
  for (size_t n = types_.size(); !types_.emplace(name, dtype).second; ++n) {
    name = wish + "_" + std::to_string(n);
  }
  return name;
}

const std::string& Exporter::name_of(const sw_value& value) {
  std::string& name = names_[&value];
  if (!name.empty()) return name;
  name = fresh(value.constant != nullptr ? "w" : "t", value.dtype);
  if (value.constant != nullptr) {
    definition_.weights[name] = {value.dtype, shape_of(value), Constant(value)};
  }
  return name;
}

Names Exporter::operand_names() {
  Names names;
  for (uint64_t i = 0; i < node_->input_count; ++i) names.push_back(name_of(operand(i)));
  return names;
}

Names Exporter::broadcast_names() {
  Names names;
  Shape shape;
  for (uint64_t i = 0; i < node_->input_count; ++i) {
    names.push_back(name_of(unbroadcast(operand(i))));
    shape = broadcast_shapes(shape, shape_of(unbroadcast(operand(i))));
  }
  if (shape != shape_of(result())) names[0] = name_of(operand(0));
  return names;
}

std::string Exporter::weight(const Tensor& tensor) {
  std::string name = fresh("c", tensor.dtype());
  definition_.weights[name] = Weight::of(tensor);
  return name;
}

std::string Exporter::step(Node node, sw_dtype result) {
  node.outputs = {fresh("t", result)};
  return definition_.nodes.emplace_back(std::move(node)).outputs[0];
}

Node Exporter::reshape_node(const std::string& input, const Shape& shape) {
  Node node{"Reshape", {input, list(shape)}};
  if (std::ranges::count(shape, 0) > 0) node.attributes["allowzero"] = int64_t{1};
  return node;
}

std::string Exporter::reshaped(const sw_value& value, const Shape& shape) {
  if (shape_of(value) == shape) return name_of(value);
  if (const sw_node* earlier = made_by(value, SW_OP_RESHAPE)) {
    return reshaped(*earlier->inputs[0], shape);
  }
  if (value.constant == nullptr) return step(reshape_node(name_of(value), shape), value.dtype);
  const Tensor elements = Constant(value).read();
  return weight(Tensor::wrap(value.dtype, shape, {}, elements.data()).copy());
}

void Exporter::emit(Node node) {
  node.outputs.clear();
  for (uint64_t i = 0; i < node_->output_count; ++i) {
    node.outputs.push_back(name_of(*node_->outputs[i]));
  }
  if (node.name.empty()) node.name = node_->name;
  definition_.nodes.push_back(std::move(node));
}

void Exporter::emit_reshape(const std::string& input) {
  emit(reshape_node(input, shape_of(result())));
}

const Node& Exporter::emitted(const sw_value& value) const {
  return *std::find_if(definition_.nodes.rbegin(), definition_.nodes.rend(),
                       [&](const Node& node) { return node.outputs[0] == names_.at(&value); });
}

std::optional<int64_t> varying_axis(const sw_value& source, int64_t rank) {
  int64_t found = -1;
  for (int64_t axis = 0; axis < source.rank; ++axis) {
    if (source.shape[axis] == 1) continue;
    if (found >= 0) return {};
    found = axis + rank - source.rank;
  }
  return found;
}

Definition export_graph(const Graph& graph, const Tensors& inputs, Composites composites) {
  return Exporter(graph, inputs, composites).finish();
}

}  // namespace samewise::onnx
