#include "conformance/conversion/repair/shields.hpp"

#include <set>

#include "conformance/causes/nearby/catalogue.hpp"
#include "conformance/diff/node_roles.hpp"

namespace samewise::conformance::conversion {

void add_shields(onnx::Definition& graph, const std::string& prefix) {
  std::set<std::string> dequantised;
  std::set<std::string> to_be_quantised;
  std::set<std::string> restored;
  for (const onnx::Node& node : graph.nodes) {
    if (node.op_type == "QuantizeLinear") to_be_quantised.insert(node.inputs[0]);
    if (node.name.starts_with(prefix)) restored.insert(node.outputs.begin(), node.outputs.end());
    // The optimiser moves a DequantizeLinear past the nodes that keep values.
    const bool keeps_values =
        only_moves(node) || nearby::is_among(node.op_type, "Identity Dropout MaxPool Slice");
    if (node.op_type == "DequantizeLinear" ||
        (keeps_values && dequantised.contains(node.inputs[0])))
      dequantised.insert(node.outputs[0]);
  }
  const auto is_at_risk = [&](const onnx::Node& node) {
    if (node.op_type == "Transpose") {
      return restored.contains(node.inputs[0]) && !dequantised.contains(node.inputs[0]) &&
             to_be_quantised.contains(node.outputs[0]);
    }
    return nearby::is_among(node.op_type, "Conv ConvTranspose Gemm MatMul") &&
           node.name.starts_with(prefix) && dequantised.contains(node.inputs[0]);
  };
  for (onnx::Node& node : std::exchange(graph.nodes, {})) {
    if (is_at_risk(node)) {
      const std::string name = prefix + "_Sum_" + node.name;
      graph.nodes.push_back({"Sum", {std::exchange(node.inputs[0], name)}, {name}, {}, name});
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace samewise::conformance::conversion
