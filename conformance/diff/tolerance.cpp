#include "conformance/diff/tolerance.hpp"

#include <unordered_set>

#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

// Weights that are stored in 16 bits and widened, or only picked from, round nothing in a run.
bool rounds_to_16_bits(const Graph& graph) {
  const sw_graph_info& info = graph.info();
  std::unordered_set<const sw_value*> varying(info.inputs, info.inputs + info.input_count);
  const auto varies = [&](const sw_value* value) { return varying.contains(value); };
  for (const sw_node* node : graph.nodes()) {
    if (std::none_of(node->inputs, node->inputs + node->input_count, varies)) continue;
    varying.insert(node->outputs, node->outputs + node->output_count);
    const bool computes = sw_node_accuracy(node) != SW_ACCURACY_EXACT ||
                          (sw_op_by_id(node->op)->traits & SW_TRAIT_ELEMENTWISE) != 0;
    const sw_dtype dtype = node->outputs[0]->dtype;
    if (computes && (is_half(dtype) || is_float8(dtype))) return true;
  }
  return false;
}

}  // namespace

bool is_quantised(const onnx::Model& model) {
  return std::ranges::any_of(model.nodes(), [](const onnx::Node& node) {
    constexpr std::string_view marks[] = {"uantize",    "QLinear", "QGemm",
                                          "QAttention", "Integer", "NBits"};
    return std::ranges::any_of(
        marks, [&](std::string_view mark) { return node.op_type.find(mark) != mark.npos; });
  });
}

double default_tolerance(const SplitModel& split, sw_allow allow) {
  const bool is_coarse = (allow & (SW_ALLOW_TF32 | SW_ALLOW_BF16)) != 0 ||
                         is_quantised(split.model()) || rounds_to_16_bits(split.graph());
  return is_coarse ? 5e-2 : 1e-3;
}

}  // namespace samewise::conformance
