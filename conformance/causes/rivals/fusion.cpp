// Rivals that only a graph of several nodes can have.
#include "conformance/causes/edits.hpp"
#include "conformance/causes/registry.hpp"

namespace samewise::conformance::rivals {
namespace {

Prediction contracted(View v, size_t side) {
  const Node* product = v.producer(v.node.inputs.at(side), SW_OP_MUL);
  if (product == nullptr || !is_float(v.dtype())) return {};
  Numbers y = numbers_of(v.value_of(product->inputs[0]));
  const Numbers b = numbers_of(v.value_of(product->inputs[1]));
  const Numbers c = v.x(1 - side);
  const double sign = v.node.op == SW_OP_SUB ? -1 : 1;
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = side == 0 ? std::fma(y[i], b[i], sign * c[i]) : std::fma(sign * y[i], b[i], c[i]);
  }
  return v.giving(y);
}

Prediction cast_elided(View v) {
  const Node* first = v.producer(v.node.inputs.at(0), SW_OP_CAST);
  if (first == nullptr) return {};
  const Tensor original = v.value_of(first->inputs[0]);
  return original.dtype() == v.result_dtype() ? v.giving(original) : v.as(v.node, {original});
}

// (a op b) op c as a op (b op c).
Prediction reassociated(View v) {
  const bool multiplies = v.node.op == SW_OP_MUL;
  const Node* inner = v.producer(v.node.inputs.at(0), multiplies ? SW_OP_MUL : SW_OP_ADD);
  if (inner == nullptr) return {};
  const Tensor rest = v.run(v.node, {v.value_of(inner->inputs[1]), v.value(1)});
  return v.as(*inner, {v.value_of(inner->inputs[0]), rest});
}

// All that leads to the node, computed in a wider type and rounded once.
Prediction kept_wide(View v) {
  if (!is_float(v.dtype()) || v.dtype() == SW_F64 || v.result_dtype() != v.dtype()) return {};
  const sw_dtype wide = is_half(v.dtype()) ? SW_F32 : SW_F64;
  Case widened = v.graph;
  widened.outputs = {{static_cast<int>(&v.node - v.graph.nodes.data()), 0}};
  widened = widened.pruned();
  if (computing_nodes(widened) < 2) return {};
  for (Source& source : widened.sources) {
    if (source.tensor.dtype() == v.dtype()) source.tensor = converted(source.tensor, wide);
  }
  for (Node& node : widened.nodes) node = node.returning(wide);
  return v.giving(numbers_of(v.judge.compute(widened)[0]));
}

// The same before a function or a sum, which may magnify the rounding that is skipped.
Prediction function_of_wide(View v) {
  if (v.operands.empty() || v.node.info().accuracy == SW_ACCURACY_EXACT) return {};
  return is_half(v.dtype()) ? kept_wide(v) : Prediction{};
}

Prediction skipped(View v, size_t operand) {
  if (operand >= v.operands.size() || v.truth.size() != 1 || v.node.op == SW_OP_BROADCAST)
    return {};
  if (v.value(operand).dtype() != v.result_dtype() || v.shape(operand) != v.truth[0].value.shape())
    return {};
  return Judge::Results{*v.operands[operand]};
}

// Skips the bias or the factor of a matmul or a convolution.
Prediction parameter_skipped(View v) {
  const auto multiplies = [](const Node& node) {
    return node.op == SW_OP_MATMUL || node.op == SW_OP_CONV || node.op == SW_OP_CONV_TRANSPOSE;
  };
  const bool applies = v.producer(v.node.inputs.at(1), SW_OP_BROADCAST) != nullptr &&
                       std::ranges::any_of(v.graph.nodes, multiplies);
  return applies ? skipped(v, 0) : Prediction{};
}

// relu(x + y) as relu(x) + y.
Prediction activation_first(View v, size_t side) {
  const Node* sum = v.producer(v.node.inputs.at(0), SW_OP_ADD);
  if (sum == nullptr || v.operands.size() != 1) return {};
  const Tensor early = v.run(v.node, {v.value_of(sum->inputs[side])});
  Numbers y = numbers_of(v.run(*sum, {early, v.value_of(sum->inputs[1 - side])}));
  const Judge::Results loose = {banded(*v.operands[0])};
  return NodeView{v.judge, v.graph, v.node, v.operands, loose, {}}.giving(y);
}

// A bias that is added after the batch norm's scale, not before.
Prediction bias_not_folded(View v) {
  const Node* sum = v.producer(v.node.inputs.at(0), SW_OP_ADD);
  if (sum == nullptr || v.operands.size() != 5) return {};
  Tensors tensors = v.values();
  tensors[0] = v.value_of(sum->inputs[0]);
  const Tensor bare = v.run(v.node, tensors);
  return v.giving(numbers_of(v.run(*sum, {bare, v.value_of(sum->inputs[1])})));
}

Prediction pad_folded(View v) {
  const Node* pad = v.producer(v.node.inputs.at(0), SW_OP_PAD);
  if (pad == nullptr) return {};
  return v.with_operand(
      0, v.run(*pad, {v.value_of(pad->inputs[0]), tensor_of(v.dtype(), {}, {-infinity})}));
}

// The node's result is overwritten by an activation that reads it, so its other readers get that.
Prediction overwritten(View v) {
  const Ref own{static_cast<int>(&v.node - v.graph.nodes.data()), 0};
  const Node* activation = nullptr;
  int64_t readers = std::ranges::count(v.graph.outputs, own);
  for (const Node& other : v.graph.nodes) {
    readers += std::ranges::count(other.inputs, own);
    if (other.op == SW_OP_RELU && other.inputs[0] == own) activation = &other;
  }
  if (activation == nullptr || readers < 2) return {};
  return v.judge.expect(*activation, {v.truth.data()});
}

}  // namespace

void add_fusion(Registry& r) {
  const Ops adds = {SW_OP_ADD, SW_OP_SUB};
  const Ops activations = {SW_OP_RELU, SW_OP_GELU, SW_OP_SILU, SW_OP_LEAKY_RELU};

  r.cause(
       "multiply-add-contracted",
       "contracts a multiply and an add into one fused multiply-add (FMA), which skips a rounding",
       skips_a_rounding | implies_fusion)
      .rival(adds, curried(contracted, 0), patchy)
      .rival(adds, curried(contracted, 1), patchy);
  r.cause("casts-elided",
          "elides a pair of casts, so the value is never rounded to the narrower type")
      .rival({SW_OP_CAST}, cast_elided);
  r.cause("reassociated", "reassociates exact ops, as in (a + b) + c = a + (b + c)")
      .rival({SW_OP_ADD, SW_OP_SUB, SW_OP_MUL}, reassociated);
  r.cause("intermediates-kept-wide",
          "keeps values in a wider type between nodes, so they are not rounded", skips_a_rounding)
      .rival({SW_OP_ADD, SW_OP_SUB, SW_OP_MUL, SW_OP_DIV, SW_OP_SQRT}, kept_wide, general)
      .rival(any_op, function_of_wide, general);
  // Deep in a graph, leaving out a node may mimic almost any fault, so that rival is vague.
  r.cause("op-skipped", "skips an op, and passes its operand on unchanged: {}")
      .rival(
          any_op, [](View v) { return v.actual.empty() ? Prediction{} : skipped(v, 0); }, general)
      .rival(any_op, curried(skipped, 0), vague)
      .rival(adds, curried(skipped, 1), general);
  r.cause("bias-ignored").rival({SW_OP_ADD}, parameter_skipped);
  r.cause("factor-ignored", "ignores a scale factor, such as Gemm's alpha or beta")
      .rival({SW_OP_MUL}, parameter_skipped);
  r.cause("activation-before-add", "applies the activation before the add that should come first")
      .rival(activations, curried(activation_first, 0))
      .rival(activations, curried(activation_first, 1));
  r.cause("live-value-overwritten",
          "runs an activation in place, and so overwrites a value that is still needed")
      .rival(any_op, overwritten);
  r.cause("pad-folded-into-pool",
          "folds a pad into max_pool's own padding, so the padded value never wins")
      .rival({SW_OP_MAX_POOL}, pad_folded);
  r.cause("bias-not-folded", "folds batch_norm into the weights, but does not scale the bias")
      .rival({SW_OP_BATCH_NORM}, bias_not_folded);
}

}  // namespace samewise::conformance::rivals
