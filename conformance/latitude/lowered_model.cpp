#include "conformance/latitude/lowered_model.hpp"

#include "conformance/ops/record.hpp"

namespace samewise::conformance {

int64_t LoweredNode::integer(std::string_view attribute, int64_t fallback) const {
  const auto found = node.attributes.find(attribute);
  const auto* given =
      found != node.attributes.end() ? std::get_if<int64_t>(&found->second) : nullptr;
  return given != nullptr ? *given : fallback;
}

std::optional<Tensor> LoweredNode::operand(size_t index) const {
  return index < node.inputs.size() ? model.value_of(node.inputs[index]) : std::nullopt;
}

LoweredModel::LoweredModel(const Judge& judge, const Case& c)
    : judge_(judge), model_(onnx::Model::parse(onnx_model_of(c), c.id)) {
  const Tensors inputs = c.inputs();
  const onnx::Trace trace = model_.trace(inputs, as_one_case({}));
  // Each named tensor is an output for a moment, which tells where it is in the case.
  size_t place = model_.outputs().size();
  for (const auto& [name, value] : trace.values) trace.graph.output("\n" + name, value);
  lowering_ = traced_case(trace, inputs);
  for (const auto& [name, value] : trace.values) tensors_[name] = lowering_.outputs.at(place++);
  lowering_.outputs.resize(model_.outputs().size());
  add_nodes(model_.definition());
  describe_nodes();
}

void LoweredModel::add_nodes(const onnx::Definition& graph) {
  for (const onnx::Node& node : graph.nodes) {
    const LoweredNode& added = nodes_.emplace(node.name, LoweredNode{*this, node}).first->second;
    for (const std::string& name : node.outputs) {
      const auto found = tensors_.find(name);
      if (found == tensors_.end() || !found->second.is_source()) continue;
      folded_nodes_.try_emplace(found->second.index, &added);
    }
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<onnx::Subgraph>(&attribute)) add_nodes(**body);
    }
  }
}

void LoweredModel::describe_nodes() {
  // A loop's body, or a recurrent layer, is many steps in one node.
  constexpr int many = 3;
  const Graph graph = lowering_.graph();
  for (const sw_node* step : graph.nodes()) {
    const auto found = nodes_.find(step->name);
    if (found == nodes_.end()) continue;
    LoweredNode& own = found->second;
    ++own.size;
    own.gives_floats = is_float(step->outputs[0]->dtype);
    const OpRecord& record = record_of(step->op);
    if (!own.gives_floats) continue;
    const bool is_loop = sw_node_body(step, 0) != nullptr || record.onnx.is_recurrence;
    const sw_accuracy accuracy = sw_node_accuracy(step);
    const bool rounds =
        accuracy != SW_ACCURACY_EXACT || record.has(Property::rounds) || record.onnx.is_approximate;
    own.roundings += is_loop ? many : rounds ? 1 : 0;
    own.sums |= is_loop || accuracy == SW_ACCURACY_SUM;
    own.mixes |= own.sums || record.has(Property::picks_elements);
    own.has_function |= is_loop || accuracy == SW_ACCURACY_ULP;
  }
}

const LoweredNode* LoweredModel::maker_of(Ref value) const {
  if (value.is_source()) {
    const auto found = folded_nodes_.find(value.index);
    return found != folded_nodes_.end() ? found->second : nullptr;
  }
  const auto found = nodes_.find(lowering_.nodes[value.node].name);
  return found != nodes_.end() ? &found->second : nullptr;
}

std::optional<Tensor> LoweredModel::value_of(const std::string& tensor) const {
  const auto found = tensors_.find(tensor);
  if (found == tensors_.end()) return std::nullopt;
  if (found->second.is_source()) return lowering_.sources[found->second.index].tensor;
  Case upto = lowering_;
  upto.outputs = {found->second};
  return judge_.compute(upto.pruned())[0];
}

}  // namespace samewise::conformance
