#include "conformance/conversion/causes/quantised_ops.hpp"

#include "conformance/conversion/causes/part.hpp"

namespace samewise::conformance::conversion::causes {

std::optional<QuantisedOp> quantised_op(const onnx::Node& node) {
  constexpr size_t none = QuantisedOp::none;
  const std::string& op = node.op_type;
  if (op == "QGemm") {
    return QuantisedOp{"Gemm", {{0, 1, 2}, {3, 4, 5, 1 - integer_of(node, "transB", 0)}}, 7, 6};
  }
  if (op == "MatMulIntegerToFloat")
    return QuantisedOp{"MatMul", {{0, 2, 4}, {1, 3, 5}}, none, none, 6};
  if (op == "DynamicQuantizeMatMul") return QuantisedOp{"MatMul", {{0}, {1, 2, 3}}, none, none, 4};
  if (op == "MatMulNBits") return QuantisedOp{"MatMul", {{0}, {1}}, none, none, 5};
  if (op == "QAttention") {
    return QuantisedOp{.op_type = "Attention",
                       .operands = {{0, 3, 6}, {1, 4, 7}, {2}, {5}, {8}},
                       .domain = node.domain};
  }
  if (op == "QEmbedLayerNormalization") {
    QuantisedOp embedding{.op_type = op.substr(1), .operands = {{0}, {1}}, .domain = node.domain};
    for (size_t i = 2; i < 7; ++i) embedding.operands.push_back({i, i + 6, i + 11});
    embedding.operands.push_back({7});
    return embedding;
  }
  if (!op.starts_with("QLinear")) return std::nullopt;
  const std::string plain = op.substr(7);
  if (plain == "Conv") return QuantisedOp{plain, {{0, 1, 2}, {3, 4, 5, 0}}, 6, 8};
  if (plain == "Where") return QuantisedOp{plain, {{0}, {1, 2, 3}, {4, 5, 6}}, 7};
  if (is_among(plain, "MatMul Add Mul")) return QuantisedOp{plain, {{0, 1, 2}, {3, 4, 5}}, 6};
  if (plain != "Concat") return QuantisedOp{plain, {{0, 1, 2}}, 3};
  QuantisedOp concat{plain, {}, 0};
  for (size_t i = 2; i < node.inputs.size(); i += 3) concat.operands.push_back({i, i + 1, i + 2});
  return concat;
}

}  // namespace samewise::conformance::conversion::causes
