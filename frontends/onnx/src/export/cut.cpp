#include <samewise/onnx/cut.hpp>

#include "import/families.hpp"
#include "proto/proto.hpp"
#include "trace/constant_folder.hpp"

namespace samewise::onnx {
namespace {

using NameSet = std::set<std::string>;

// The tensors whose elements may reach an operand that must be known while tracing.
void find_structural(const std::vector<Node>& nodes, NameSet& names) {
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    for (const auto& [name, attribute] : node->attributes) {
      if (const auto* body = std::get_if<Subgraph>(&attribute)) {
        find_structural((*body)->nodes, names);
      }
    }
    const Lowering* lowering = find_lowering(*node);
    if (lowering == nullptr) continue;
    const bool needed = std::ranges::any_of(
        node->outputs, [&](const std::string& name) { return names.contains(name); });
    for (size_t i = 0; i < std::min(node->inputs.size(), lowering->first_unread); ++i) {
      if (node->inputs[i].empty()) continue;
      if (needed || lowering->is_structural(i)) names.insert(node->inputs[i]);
    }
  }
}

struct WeightReplacer {
  const std::function<Tensor(const Tensor&)>& replace;
  NameSet structural = {};

  // False if one has to stay.
  bool replace_all(Definition& graph) const {
    for (auto& [name, weight] : graph.weights) {
      if (!replace_weight(name, weight)) return false;
    }
    for (Node& node : graph.nodes) {
      for (auto& [name, attribute] : node.attributes) {
        if (!replace_attribute(node, attribute)) return false;
      }
    }
    return true;
  }

  bool replace_weight(const std::string& name, Weight& weight) const {
    if (weight.dtype == 0 && packed_bits(weight) == 0) return false;
    if (structural.contains(name)) return element_count(weight.shape) <= 2 * SW_MAX_RANK;
    weight.constant = Constant(replace(weight.constant.read()).plain());
    return true;
  }

  bool replace_attribute(const Node& node, AttributeValue& attribute) const {
    if (auto* weight = std::get_if<Weight>(&attribute)) {
      return replace_weight(node.outputs.at(0), *weight);
    }
    if (const auto* body = std::get_if<Subgraph>(&attribute)) {
      auto copy = std::make_shared<Definition>(**body);
      const bool is_replaced = replace_all(*copy);
      attribute = std::move(copy);
      return is_replaced;
    }
    // Classical models keep what they learnt in attributes.
    auto* numbers = std::get_if<std::vector<double>>(&attribute);
    if (numbers != nullptr && (node.domain == "ai.onnx.ml" || node.op_type == "Constant")) {
      *numbers = replace(vector_of(SW_F32, *numbers)).to_doubles();
    }
    return !std::holds_alternative<ForeignAttribute>(attribute);
  }
};

}  // namespace

struct Cutter::State {
  Model model;
  const Trace& trace;
  ReferenceEvaluator evaluator;
  ConstantFolder folder;
  std::vector<Names> reads;  // For each node.
  std::unordered_map<std::string, size_t> producers;
  std::unordered_map<std::string, size_t> readers;  // The model's outputs count too.

  State(Model whole, const Trace& traced)
      : model(std::move(whole)), trace(traced), folder(trace.graph, evaluator) {
    for (const Port& output : model.outputs()) ++readers[output.name];
    for (const Node& node : model.nodes()) {
      for (const std::string& name : node.outputs) producers[name] = reads.size();
      for (const std::string& name : reads.emplace_back(tensors_read_by(node))) ++readers[name];
    }
  }

  std::set<size_t> with_needed_nodes(std::vector<size_t> open) const {
    std::set<size_t> chosen;
    while (!open.empty()) {
      const size_t index = open.back();
      open.pop_back();
      if (index >= reads.size()) invalid("{}: there is no node {}", model.label(), index);
      if (!chosen.insert(index).second) continue;
      for (const std::string& name : reads[index]) {
        if (!trace.values.contains(name) && producers.contains(name)) {
          open.push_back(producers.at(name));
        }
      }
    }
    return chosen;
  }

  Names visible_results(const std::set<size_t>& chosen) {
    std::unordered_map<std::string_view, size_t> read_inside;
    for (const size_t index : chosen) {
      for (const std::string& name : reads[index]) ++read_inside[name];
    }
    Names results;
    for (const size_t index : chosen) {
      const Names& made = model.nodes()[index].outputs;
      const bool is_read = std::ranges::any_of(
          made, [&](const std::string& name) { return readers.contains(name); });
      for (const std::string& name : made) {
        if (!trace.values.contains(name)) continue;
        if (!is_read || (readers.contains(name) && readers.at(name) > read_inside[name])) {
          results.push_back(name);
        }
        if (!is_read) break;
      }
    }
    return results;
  }

  void add_operand(const std::string& name, Definition& part) {
    const auto weight = model.definition().weights.find(name);
    if (weight != model.definition().weights.end()) {
      part.weights.insert(*weight);
    } else if (const Value& value = trace.values.at(name); value.info().constant != nullptr) {
      part.weights[name] = {value.dtype(), value.shape(), Constant(value.info())};
    } else if (folder.is_known(value)) {
      part.weights[name] = Weight::of(folder.evaluate(value));
    } else {
      part.inputs.push_back(Port::fixed(name, value.dtype(), value.shape()));
    }
  }
};

Cutter::Cutter(Model model, const Trace& trace)
    : state_(std::make_shared<State>(std::move(model), trace)) {}

Definition Cutter::cut(const std::vector<size_t>& nodes, const Names& outputs) const {
  const Model& model = state_->model;
  const std::set<size_t> chosen = state_->with_needed_nodes(nodes);
  Definition part{.opset = model.definition().opset, .domains = model.definition().domains};
  NameSet defined;
  for (const size_t index : chosen) {
    for (const std::string& name : state_->reads[index]) {
      if (defined.insert(name).second) state_->add_operand(name, part);
    }
    Node& node = part.nodes.emplace_back(model.nodes()[index]);
    node.metadata.clear();
    defined.insert(node.outputs.begin(), node.outputs.end());
  }
  state_->folder.forget();
  for (const std::string& name : outputs.empty() ? state_->visible_results(chosen) : outputs) {
    if (!defined.contains(name)) {
      invalid("{}: the chosen nodes do not make \"{}\"", model.label(), name);
    }
    const auto value = state_->trace.values.find(name);
    part.outputs.push_back(value == state_->trace.values.end()
                               ? Port{name}
                               : Port::fixed(name, value->second.dtype(), value->second.shape()));
  }
  return part;
}

bool Cutter::is_constant(const std::string& tensor) const {
  const auto found = state_->trace.values.find(tensor);
  return found != state_->trace.values.end() && state_->folder.is_known(found->second);
}

Tensor Cutter::constant(const std::string& tensor) const {
  const Tensor elements = state_->folder.evaluate(state_->trace.values.at(tensor));
  state_->folder.forget();
  return elements;
}

std::optional<Definition> with_other_weights(Definition definition,
                                             const std::function<Tensor(const Tensor&)>& replace) {
  WeightReplacer replacer{replace};
  find_structural(definition.nodes, replacer.structural);
  if (!replacer.replace_all(definition)) return std::nullopt;
  return definition;
}

}  // namespace samewise::onnx
