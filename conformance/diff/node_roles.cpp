#include "conformance/diff/node_roles.hpp"

namespace samewise::conformance {
namespace {

bool is_one_of(const onnx::Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op_type) > 0;
}

}  // namespace

bool only_converts(const onnx::Node& node) {
  return is_one_of(node, {"Cast", "CastLike", "Identity", "QuantizeLinear", "DequantizeLinear",
                          "DynamicQuantizeLinear"});
}

bool only_moves(const onnx::Node& node) {
  return is_one_of(node, {"Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Expand"});
}

bool is_quantised_op(const onnx::Node& node) {
  constexpr std::string_view marks[] = {"uantize",    "QLinear", "QGemm",
                                        "QAttention", "Integer", "NBits"};
  return std::ranges::any_of(
      marks, [&](std::string_view mark) { return node.op_type.find(mark) != mark.npos; });
}

}  // namespace samewise::conformance
