#include "conformance/conversion/renaming.hpp"

namespace samewise::conformance::conversion {

void rename_tensors(onnx::Node& node, const Renaming& renamed) {
  for (onnx::Names* names : {&node.inputs, &node.outputs}) {
    for (std::string& name : *names) name = name.empty() ? name : renamed(name);
  }
  for (auto& [key, attribute] : node.attributes) {
    if (!std::holds_alternative<onnx::Subgraph>(attribute)) continue;
    onnx::Definition body = *std::get<onnx::Subgraph>(attribute);
    rename_tensors(body, renamed);
    attribute = std::make_shared<const onnx::Definition>(std::move(body));
  }
}

void rename_tensors(onnx::Definition& graph, const Renaming& renamed) {
  for (auto* ports : {&graph.inputs, &graph.outputs, &graph.replaceable}) {
    for (onnx::Port& port : *ports) port.name = renamed(port.name);
  }
  for (auto& [name, weight] : std::exchange(graph.weights, {}))
    graph.weights[renamed(name)] = std::move(weight);
  for (onnx::Node& node : graph.nodes) rename_tensors(node, renamed);
}

}  // namespace samewise::conformance::conversion
