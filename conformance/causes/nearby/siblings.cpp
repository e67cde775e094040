// Edits that put another op in a node's place, or another version of its own.
#include <set>

#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {
namespace {

// Ops that are taken for each other. "ms." is com.microsoft.
constexpr std::string_view op_families[] = {
    "Floor Ceil Round",
    "Less LessOrEqual Greater GreaterOrEqual Equal",
    "Add Sub Mul Div",
    "Min Max Sum Mean",
    "And Or Xor",
    "BitwiseAnd BitwiseOr BitwiseXor",
    ("ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare "
     "ReduceLogSum ReduceLogSumExp"),
    "ArgMax ArgMin",
    "CumSum CumProd",
    "Softmax LogSoftmax Hardmax",
    "MaxPool AveragePool LpPool",
    "GlobalMaxPool GlobalAveragePool GlobalLpPool",
    "LayerNormalization RMSNormalization",
    "LayerNormalization SimplifiedLayerNormalization",
    "GroupNormalization InstanceNormalization",
    "Gelu ms.FastGelu ms.QuickGelu",
    "ms.Gelu ms.BiasGelu ms.FastGelu ms.QuickGelu",
    "Relu LeakyRelu Elu Celu Selu ThresholdedRelu Softplus",
    "Sigmoid HardSigmoid Tanh Softsign",
    "HardSwish Swish Mish HardSigmoid",
    "SwiGLU GeGLU",
    "Sin Cos Tan",
    "Sinh Cosh Tanh",
    "Asin Acos Atan",
    "Asinh Acosh Atanh",
    "Exp Expm1",
    "Log Log1p",
    "Abs Neg Sign",
    "Sqrt Reciprocal",
    "IsNaN IsInf",
    "Gather GatherElements GatherND",
    "ScatterElements ScatterND",
    "DepthToSpace SpaceToDepth",
    "HannWindow HammingWindow BlackmanWindow",
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
    "ms.QLinearAdd ms.QLinearMul"};

std::set<std::string> siblings_of(const onnx::Node& node) {
  const std::string own = (node.domain == "com.microsoft" ? "ms." : "") + node.op_type;
  std::set<std::string> siblings;
  for (const std::string_view family : op_families) {
    for (size_t start = 0; is_among(own, family) && start < family.size();) {
      const size_t end = std::min(family.find(' ', start), family.size());
      siblings.emplace(family.substr(start, end - start));
      start = end + 1;
    }
  }
  siblings.erase(own);
  return siblings;
}

// Gives it the operands and attributes that the sibling takes. Newer ops need a newer opset.
void become(const std::string& sibling, size_t at, Program& p) {
  onnx::Node& node = p.edit(at);
  const onnx::Signature own = onnx::signature_of(node, p.definition().opset);
  const bool is_contrib = sibling.starts_with("ms.");
  node.op_type = sibling.substr(is_contrib ? 3 : 0);
  node.domain = is_contrib ? "com.microsoft" : "";
  if (sibling == "Swish" || sibling == "RMSNormalization") {
    p.edit().opset = std::max<int64_t>(p.definition().opset, 24);
  }
  const onnx::Signature other = onnx::signature_of(node, p.definition().opset);
  // Between opsets 13 and 17 only ReduceSum has its axes as an operand. The importer takes both.
  const bool reduces = sibling.starts_with("Reduce");
  for (const auto& [name, declared] : own.attributes) {
    if (declared.default_value && name == "axis")
      node.attributes.emplace(name, *declared.default_value);
  }
  std::erase_if(node.attributes, [&](const auto& entry) {
    return !reduces && !other.attributes.contains(entry.first);
  });
  if (node.inputs.size() == 3 && has_part(sibling, "Normalization")) {
    node.inputs.resize(std::min(node.inputs.size(), other.operands.size()));
  }
  if (other.version == 0 || (!reduces && !other.admits(node))) does_not_apply();
}

void offer_other_versions(Catalogue& c, const NodeFacts& n) {
  constexpr int64_t oldest = 7;
  const int64_t own = c.program.definition().opset;
  // The ops whose meaning changed, and no attribute says so. For others, a default changed.
  const std::pair<std::string_view, int64_t> changes[] = {
      {"Softmax LogSoftmax Hardmax", 13}, {"RoiAlign", 16},  {"DFT", 20},
      {"GroupNormalization", 21},         {"Attention", 24}, {"BatchNormalization", 14}};
  for (const auto& [op_types, since] : changes) {
    const int64_t other = own >= since ? since - 1 : since;
    if (!n.is(op_types) || !n.node.domain.empty() || own < oldest) continue;
    if (!onnx::signature_of(n.node, other).admits(n.node)) continue;
    const auto usual = n.signature.attributes.find("axis");
    const std::string when = fmt::format("{} opset {}", own >= since ? "before" : "from", since);
    c.offer(Stage::plain, "wrong-opset", {n.node.op_type, when},
            [other](Program& p) { p.edit().opset = other; });
    if (usual == n.signature.attributes.end() || !usual->second.default_value) continue;
    c.offer(Stage::plain, "wrong-opset", {n.node.op_type, when},
            [other, at = n.index, axis = *usual->second.default_value](Program& p) {
              p.edit().opset = other;
              p.edit(at).attributes.emplace("axis", axis);
            });
  }
}

}  // namespace

void offer_siblings(Catalogue& c) {
  for (const NodeFacts& n : c.nodes) {
    offer_other_versions(c, n);
    for (const std::string& sibling : siblings_of(n.node)) {
      c.offer(Stage::plain, "wrong-op/sibling",
              {sibling.substr(sibling.starts_with("ms.") ? 3 : 0),
               c.is_group() ? n.name : n.node.op_type},
              [sibling, at = n.index](Program& p) { become(sibling, at, p); });
    }
  }
}

}  // namespace samewise::conformance::nearby
