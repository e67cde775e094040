// Another op in a node's place, or another activation, written out or not.
#include <set>

#include "conformance/conversion/causes/search.hpp"
#include "conformance/diff/node_roles.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

struct Activation {
  std::string name;
  onnx::Node node;
};

std::vector<Activation> known_activations() {
  const auto contrib = [](const char* op, onnx::AttributeMap attributes = {}) {
    return onnx::Node{
        .op_type = op, .attributes = std::move(attributes), .domain = "com.microsoft"};
  };
  std::vector<Activation> all = {{"the exact Gelu", contrib("Gelu")},
                                 {"the tanh form of Gelu", contrib("FastGelu")},
                                 {"SiLU", contrib("QuickGelu", {{"alpha", 1.0}})},
                                 {"the sigmoid form of Gelu", contrib("QuickGelu")}};
  for (const char* op : {"Relu", "Sigmoid", "Tanh", "HardSwish", "Softplus", "Mish"})
    all.push_back({op, {op}});
  return all;
}

// The nodes from `source` to `last` compute one function of each element.
struct Formula {
  std::string source;
  size_t last;
  onnx::Names nodes;

  Search::Edit replaced_by(const Activation& activation) const {
    return [&](Part& part) {
      onnx::Node node = activation.node;
      node.inputs = {source};
      node.outputs = part.nodes[last].outputs;
      part.nodes[last] = std::move(node);
    };
  }
};

// The longest ones, and then each node that is an activation by itself.
std::vector<Formula> formulas_in(const Part& part) {
  constexpr std::string_view arithmetic = "Add Sub Mul Div Pow Neg Erf Exp Min Max";
  constexpr std::string_view activations =
      "Relu LeakyRelu Elu Selu Celu Clip Sigmoid HardSigmoid HardSwish Tanh Softplus Softsign Mish "
      "Swish Gelu FastGelu QuickGelu";
  std::map<std::string, Formula> by_result;
  std::vector<Formula> all;
  for (size_t i = 0; i < part.nodes.size(); ++i) {
    const onnx::Node& node = part.nodes[i];
    if (!is_among(node.op_type, arithmetic) && !is_among(node.op_type, activations)) continue;
    Formula formula{"", i, {}};
    std::set<std::string> sources;
    for (const std::string& name : node.inputs) {
      if (const Tensor x = part.constant(name); name.empty() || (x && x.count() == 1)) continue;
      const auto earlier = by_result.find(name);
      sources.insert(formula.source = earlier != by_result.end() ? earlier->second.source : name);
      if (earlier != by_result.end())
        formula.nodes.insert(formula.nodes.end(), earlier->second.nodes.begin(),
                             earlier->second.nodes.end());
    }
    if (sources.size() != 1) continue;
    formula.nodes.insert(
        is_among(node.op_type, arithmetic) ? formula.nodes.end() : formula.nodes.begin(),
        node.name);
    by_result[node.outputs[0]] = formula;
    if (is_among(node.op_type, activations) && formula.nodes.size() > 1)
      all.push_back({node.inputs[0], i, {node.name}});
  }
  for (const auto& [result, formula] : by_result) {
    const auto goes_on = [&](size_t reader) {
      return by_result.contains(part.nodes[reader].outputs[0]);
    };
    if (std::ranges::none_of(part.readers(result), goes_on)) all.insert(all.begin(), formula);
  }
  return all;
}

// An activation, or one of the steps that end its written-out form: with f = x * (1 + erf) / 2,
// those are erf, 1 + erf, its half, and twice f.
struct Recognition {
  std::string activation;
  size_t step;
};

// By the formula's values on a ramp.
std::optional<Recognition> recognised(const Part& part, const Formula& formula) {
  Part probe = part;
  Numbers ramp;
  for (int i = -40; i < 40; ++i) ramp.push_back((i + 0.5) / 8);
  probe.inputs[formula.source] = tensor_of(SW_F32, {std::ssize(ramp)}, ramp);
  const std::string& result = part.nodes[formula.last].outputs[0];
  const Numbers own = if_valid([&] { return numbers_of(probe.value(result)); });
  for (const Activation& activation : known_activations()) {
    Part other = probe;
    formula.replaced_by(activation)(other);
    const Numbers known = if_valid([&] { return numbers_of(other.value(result)); });
    for (size_t step = 0; step < 5 && !known.empty(); ++step) {
      Numbers values;
      for (size_t i = 0; i < ramp.size(); ++i) {
        const double gate = known[i] / ramp[i];
        values.push_back(std::array{known[i], 2 * gate - 1, 2 * gate, gate, 2 * known[i]}[step]);
      }
      if (Gap::between(values, own).largest < 3e-5) return Recognition{activation.name, step};
    }
  }
  return std::nullopt;
}

// Empty if it is no known activation.
std::string formula_text(const Part& part, const Formula& formula) {
  if (formula.nodes.size() == 1) return part.nodes[formula.last].op_type;
  const std::optional<Recognition> found = recognised(part, formula);
  return found && found->step == 0 ? found->activation : "";
}

// It keeps its operands, as far as the op takes them, and gets those constants that it lacks.
void become(Part& part, size_t index, const onnx::Node& right, const Part& original) {
  onnx::Node& node = part.nodes[index];
  const onnx::Signature signature = onnx::signature_of(right, original.opset);
  if (!signature.is_variadic && node.inputs.size() > signature.operands.size())
    node.inputs.resize(signature.operands.size());
  for (size_t k = node.inputs.size(); k < right.inputs.size(); ++k) {
    const Tensor constant = original.constant(right, k);
    node.inputs.push_back(constant ? part.add(constant) : "");
  }
  node = {right.op_type, node.inputs, node.outputs, right.attributes, node.name, right.domain};
  if (onnx::signature_of(node, part.opset).version == 0) part.opset = original.opset;
}

Diagnosis other_op(const Search& s, const std::string& own, const onnx::Names& nodes,
                   const std::string& right, onnx::Names original_nodes = {}) {
  return named("changed-op", {own, s.converted.describe(nodes[0]), right}, nodes,
               std::move(original_nodes), nodes[0]);
}

}  // namespace

void try_original_ops(Search& s) {
  constexpr std::pair<std::string_view, const char*> relatives[] = {
      {"FastGelu", "BiasGelu"},
      {"BiasGelu", "FastGelu"},
      {"SimplifiedLayerNormalization", "LayerNormalization"},
      {"RMSNormalization", "LayerNormalization"},
      {"LayerNormalization", "SimplifiedLayerNormalization"}};
  for (size_t c = 0; c < s.converted.nodes.size(); ++c) {
    const onnx::Node& node = s.converted.nodes[c];
    if (s.converted.count_like(node) <= s.original.count_like(node)) continue;
    // It is the end of a written-out form, which the original's op would only replace as a whole.
    const auto is_written_out = [&](const std::string& name) {
      const onnx::Node* maker = s.converted.maker(name);
      return maker != nullptr && is_among(maker->op_type, "Add Sub Mul Div") &&
             s.original.count_like(*maker) == 0;
    };
    for (const onnx::Node& right : s.original.nodes) {
      if (std::ranges::any_of(node.inputs, is_written_out)) break;
      if (only_moves(node) != only_moves(right)) continue;
      // Gemm for MatMul differs in its attributes, and not in what it is.
      if (s.original.count_like(right) <= s.converted.count_like(right) ||
          (is_product(node) && is_product(right)))
        continue;
      s.offer(s.undo([&](Part& part) { become(part, c, right, s.original); }),
              [&] { return other_op(s, node.op_type, {node.name}, right.op_type, {right.name}); });
    }
    for (const auto& relative : relatives) {
      if (relative.first != node.op_type) continue;
      onnx::Node right = node;
      right.op_type = relative.second;
      s.offer(s.undo([&](Part& part) { become(part, c, right, s.converted); }), [&] {
        return other_op(s, node.op_type, {node.name}, "what " + right.op_type + " computes");
      });
    }
  }
}

void try_activations(Search& s) {
  for (const Formula& formula : formulas_in(s.converted)) {
    for (const Activation& activation : known_activations()) {
      const Search::Trial trial = s.undo(formula.replaced_by(activation));
      // A formula that is no known one may be the right one with a fault inside.
      const std::string own = s.fits(trial) ? formula_text(s.converted, formula) : "";
      if (!own.empty())
        s.offer(trial, [&] { return other_op(s, own, formula.nodes, activation.name); });
    }
  }
  // Two written-out forms end alike, so the regions end before that.
  const std::vector<Formula> own = formulas_in(s.converted);
  const std::vector<Formula> right = formulas_in(s.original);
  const auto is_all_of = [](const Part& part, const std::vector<Formula>& all) {
    return !all.empty() && part.inputs.contains(all[0].source) &&
           part.outputs == part.nodes[all[0].last].outputs;
  };
  if (!s.is_open() || !is_all_of(s.converted, own) || !is_all_of(s.original, right)) return;
  const std::optional<Recognition> a = recognised(s.converted, own[0]);
  const std::optional<Recognition> b = recognised(s.original, right[0]);
  if (!a || !b || a->step != b->step || a->activation == b->activation) return;
  s.offer({.distance = 0}, [&] { return other_op(s, a->activation, own[0].nodes, b->activation); });
}

}  // namespace samewise::conformance::conversion::causes
