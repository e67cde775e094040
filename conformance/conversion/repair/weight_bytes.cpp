#include "conformance/conversion/repair/weight_bytes.hpp"

namespace samewise::conformance::conversion {
namespace {

void count_weight(const onnx::Weight& weight, WeightBytes& total) {
  if (weight.dtype != 0) {
    const int64_t bytes = element_count(weight.shape) * element_size(weight.dtype);
    total.all += bytes;
    total.narrow += element_size(weight.dtype) <= 2 ? bytes : 0;
  } else if (weight.constant) {
    const int64_t bytes = weight.constant.read().bytes();
    total.all += bytes;
    total.narrow += bytes <= 2 * element_count(weight.shape) ? bytes : 0;
  }
}

void count_weights(const onnx::Definition& graph, WeightBytes& total) {
  for (const auto& [name, weight] : graph.weights) count_weight(weight, total);
  for (const onnx::Node& node : graph.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* weight = std::get_if<onnx::Weight>(&attribute)) count_weight(*weight, total);
      if (const auto* body = std::get_if<onnx::Subgraph>(&attribute)) count_weights(**body, total);
    }
  }
}

}  // namespace

WeightBytes WeightBytes::of(const onnx::Definition& graph) {
  WeightBytes total;
  count_weights(graph, total);
  return total;
}

}  // namespace samewise::conformance::conversion
