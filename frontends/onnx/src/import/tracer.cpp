#include "import/tracer.hpp"

namespace samewise::onnx {

std::unordered_set<std::string> find_structural(const std::vector<Node>& nodes) {
  std::unordered_set<std::string> names;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const Lowering* lowering = find_lowering(*node);
    if (lowering == nullptr) continue;
    const bool needed = std::ranges::any_of(
        node->outputs, [&](const std::string& name) { return names.contains(name); });
    for (size_t i = 0; i < std::min(node->inputs.size(), lowering->first_unread); ++i) {
      if (node->inputs[i].empty()) continue;
      if (needed || lowering->is_structural(i)) names.insert(node->inputs[i]);
    }
  }
  return names;
}

void check_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    invalid("the index {} is out of range for an axis of size {}", index, size);
  }
}

void Tracer::add_input(const std::string& name, const Tensor& given, bool is_structural) {
  const Value input = graph().input(name, given.dtype(), given.shape());
  trace_.values[name] = is_structural ? graph().constant(given.copy()) : input;
}

Value Tracer::value_of(const std::string& name) {
  Value& value = trace_.values[name];
  if (!value) value = graph().constant(definition_.weights.at(name).constant);
  return value;
}

void Tracer::add_node(const Node& node, const Schema& schema) {
  trace_.first_nodes.push_back(graph().nodes().size());
  graph().name_nodes(node.name);
  within(describe(node), [&] {
    Call call(*this, node, schema, {});
    const Values results = find_lowering(node)->lower(call);
    call.refuse_unread_attributes();
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!call.wants(i)) continue;
      if (i >= results.size()) {
        unsupported("output {} (\"{}\") is not supported", i, node.outputs[i]);
      }
      trace_.values[node.outputs[i]] = results[i];
    }
  });
}

void Tracer::guard(const Node& node, const Value& indices, int64_t size) {
  if (!options_.guard_indices || element_count(indices.shape()) == 0) return;
  trace_.guards.push_back({describe(node), size});
  for (const int64_t extreme : {SW_REDUCE_MIN, SW_REDUCE_MAX}) {
    extremes_.push_back(reduce(indices, extreme, all_axes(indices)));
  }
}

Trace Tracer::finish() {
  trace_.first_nodes.push_back(graph().nodes().size());
  graph().name_nodes("");
  for (const Port& port : definition_.outputs) {
    const Value value = value_of(port.name);
    if (port.dtype != 0 && port.dtype != value.dtype()) {
      invalid("the output \"{}\" is declared as {}, but its node gives {}", port.name,
              dtype_name(port.dtype), dtype_name(value.dtype()));
    }
    graph().output(port.name, value);
  }
  for (const Value& extreme : extremes_) graph().output("", extreme);
  return std::move(trace_);
}

}  // namespace samewise::onnx
