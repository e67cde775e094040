// Rivals that only a graph of several nodes can have.
#include "conformance/causes/rivals/rival.hpp"

namespace samewise::conformance {
namespace {

// The node that makes this operand, if it is that op.
const Node* made_by(const Guess& g, size_t operand, sw_op op) {
  const Node* maker = g.maker(g.node.inputs.at(operand));
  return maker != nullptr && maker->op == op ? maker : nullptr;
}

Maybe contracted(const Guess& g, size_t side) {
  const Node* product = made_by(g, side, SW_OP_MUL);
  if (product == nullptr || !is_float(g.dtype())) return {};
  Numbers y = numbers_of(g.value_of(product->inputs[0]));
  const Numbers b = numbers_of(g.value_of(product->inputs[1]));
  const Numbers c = g.x(1 - side);
  const double sign = g.node.op == SW_OP_SUB ? -1 : 1;
  for (size_t i = 0; i < y.size(); ++i) {
    y[i] = side == 0 ? std::fma(y[i], b[i], sign * c[i]) : std::fma(sign * y[i], b[i], c[i]);
  }
  return g.giving(y);
}

Maybe cast_elided(const Guess& g) {
  const Node* first = made_by(g, 0, SW_OP_CAST);
  if (first == nullptr) return {};
  const Tensor original = g.value_of(first->inputs[0]);
  return original.dtype() == g.result_dtype() ? g.giving(original) : g.as(g.node, {original});
}

// (a op b) op c as a op (b op c).
Maybe reassociated(const Guess& g) {
  const bool multiplies = g.node.op == SW_OP_MUL;
  const Node* inner = made_by(g, 0, multiplies ? SW_OP_MUL : SW_OP_ADD);
  if (inner == nullptr) return {};
  const Tensor rest = g.judge.compute(g.node, {g.value_of(inner->inputs[1]), g.value(1)})[0];
  return g.as(*inner, {g.value_of(inner->inputs[0]), rest});
}

// All that leads to the node, computed in a wider type and rounded once.
Maybe kept_wide(const Guess& g) {
  if (!is_float(g.dtype()) || g.dtype() == SW_F64 || g.result_dtype() != g.dtype()) return {};
  const sw_dtype wide = is_half(g.dtype()) ? SW_F32 : SW_F64;
  Case widened = g.whole;
  widened.outputs = {{static_cast<int>(&g.node - g.whole.nodes.data()), 0}};
  widened = widened.pruned();
  const auto is_broadcast = [](const Node& node) { return node.op == SW_OP_BROADCAST; };
  if (std::ssize(widened.nodes) - std::ranges::count_if(widened.nodes, is_broadcast) < 2) return {};
  for (Source& source : widened.sources) {
    const Tensor& t = source.tensor;
    if (t.dtype() == g.dtype()) source.tensor = tensor_of(wide, t.shape(), numbers_of(t));
  }
  for (Node& node : widened.nodes) {
    if (node.has("result_type")) node = node.with({"result_type", wide});
  }
  return g.giving(numbers_of(g.judge.compute(widened)[0]));
}

// The same before a function or a sum, which may magnify the rounding that is skipped.
Maybe function_of_wide(const Guess& g) {
  if (g.operands.empty() || g.node.info().accuracy == SW_ACCURACY_EXACT) return {};
  return is_half(g.dtype()) ? kept_wide(g) : Maybe{};
}

Maybe skipped(const Guess& g, size_t operand) {
  if (operand >= g.operands.size() || g.truth.size() != 1 || g.node.op == SW_OP_BROADCAST)
    return {};
  if (g.value(operand).dtype() != g.result_dtype() || g.shape(operand) != g.truth[0].value.shape())
    return {};
  return Judge::Results{*g.operands[operand]};
}

// Skips the bias or the factor of a matmul or a convolution.
Maybe parameter_skipped(const Guess& g) {
  const auto multiplies = [](const Node& node) {
    return node.op == SW_OP_MATMUL || node.op == SW_OP_CONV || node.op == SW_OP_CONV_TRANSPOSE;
  };
  const bool applies =
      made_by(g, 1, SW_OP_BROADCAST) != nullptr && std::ranges::any_of(g.whole.nodes, multiplies);
  return applies ? skipped(g, 0) : Maybe{};
}

// relu(x + y) as relu(x) + y.
Maybe activation_first(const Guess& g, size_t side) {
  const Node* sum = made_by(g, 0, SW_OP_ADD);
  if (sum == nullptr || g.operands.size() != 1) return {};
  const Tensor early = g.judge.compute(g.node, {g.value_of(sum->inputs[side])})[0];
  Numbers y = numbers_of(g.judge.compute(*sum, {early, g.value_of(sum->inputs[1 - side])})[0]);
  const Judge::Results loose = {banded(*g.operands[0])};
  return Guess{g.judge, g.whole, g.node, g.operands, loose, {}}.giving(y);
}

// A bias that is added after the batch norm's scale, not before.
Maybe bias_not_folded(const Guess& g) {
  const Node* sum = made_by(g, 0, SW_OP_ADD);
  if (sum == nullptr || g.operands.size() != 5) return {};
  Tensors tensors = g.values();
  tensors[0] = g.value_of(sum->inputs[0]);
  const Tensor bare = g.judge.compute(g.node, tensors)[0];
  return g.giving(numbers_of(g.judge.compute(*sum, {bare, g.value_of(sum->inputs[1])})[0]));
}

Maybe pad_folded(const Guess& g) {
  const Node* pad = made_by(g, 0, SW_OP_PAD);
  if (pad == nullptr) return {};
  return g.on(0, g.judge.compute(
                     *pad, {g.value_of(pad->inputs[0]), tensor_of(g.dtype(), {}, {-infinity})})[0]);
}

// The node's result is overwritten by an activation that reads it, so its other readers get that.
Maybe overwritten(const Guess& g) {
  const Ref own{static_cast<int>(&g.node - g.whole.nodes.data()), 0};
  const Node* activation = nullptr;
  int64_t readers = std::ranges::count(g.whole.outputs, own);
  for (const Node& other : g.whole.nodes) {
    readers += std::ranges::count(other.inputs, own);
    if (other.op == SW_OP_RELU && other.inputs[0] == own) activation = &other;
  }
  if (activation == nullptr || readers < 2) return {};
  return g.judge.expect(*activation, {g.truth.data()});
}

}  // namespace

Rivals fusion_rivals() {
  const std::vector<sw_op> adds = {SW_OP_ADD, SW_OP_SUB};
  const std::vector<sw_op> activations = {SW_OP_RELU, SW_OP_GELU, SW_OP_SILU, SW_OP_LEAKY_RELU};
  using G = const Guess&;
  return {
      {"multiply-add-contracted",
       "contracts a multiply and an add into one fused multiply-add (FMA), which skips a rounding",
       adds, [](G g) { return contracted(g, 0); }, Rival::specific, true},
      {"multiply-add-contracted", "", adds, [](G g) { return contracted(g, 1); }, Rival::specific,
       true},
      {"casts-elided",
       "elides a pair of casts, so the value is never rounded to the narrower type",
       {SW_OP_CAST},
       cast_elided},
      {"reassociated",
       "reassociates exact ops, as in (a + b) + c = a + (b + c)",
       {SW_OP_ADD, SW_OP_SUB, SW_OP_MUL},
       reassociated},
      {"intermediates-kept-wide",
       "keeps values in a wider type between nodes, so they are not rounded",
       {SW_OP_ADD, SW_OP_SUB, SW_OP_MUL, SW_OP_DIV, SW_OP_SQRT},
       kept_wide,
       Rival::general},
      {"intermediates-kept-wide", "", {}, function_of_wide, Rival::general},
      {"op-skipped",
       "skips an op, and passes its operand on unchanged: ",
       {},
       [](G g) { return g.actual.empty() ? Maybe{} : skipped(g, 0); },
       Rival::general},
      // Deep in a graph, leaving out a node may mimic almost any fault.
      {"op-skipped", "", {}, [](G g) { return skipped(g, 0); }, Rival::vague},
      {"op-skipped", "", adds, [](G g) { return skipped(g, 1); }, Rival::general},
      {"bias-ignored", "", {SW_OP_ADD}, parameter_skipped},
      {"factor-ignored",
       "ignores a scale factor, such as Gemm's alpha or beta",
       {SW_OP_MUL},
       parameter_skipped},
      {"activation-before-add", "applies the activation before the add that should come first",
       activations, [](G g) { return activation_first(g, 0); }},
      {"activation-before-add", "", activations, [](G g) { return activation_first(g, 1); }},
      {"live-value-overwritten",
       "runs an activation in place, and so overwrites a value that is still needed",
       {},
       overwritten},
      {"pad-folded-into-pool",
       "folds a pad into max_pool's own padding, so the padded value never wins",
       {SW_OP_MAX_POOL},
       pad_folded},
      {"bias-not-folded",
       "folds batch_norm into the weights, but does not scale the bias",
       {SW_OP_BATCH_NORM},
       bias_not_folded},
  };
}

}  // namespace samewise::conformance
