// Replaces each If by the nodes of the branch that was taken.
#include <samewise/onnx/model.hpp>
#include <unordered_set>

namespace samewise::onnx {
namespace {

using Renames = std::unordered_map<std::string, std::string>;

void rename(std::string& name, const Renames& renames) {
  if (const auto found = renames.find(name); found != renames.end()) name = found->second;
}

// A subgraph that defines one of the names again has it changed throughout, which means the same.
void rename_all(Definition& graph, const Renames& renames) {
  for (Port& port : graph.inputs) rename(port.name, renames);
  for (Port& port : graph.outputs) rename(port.name, renames);
  for (Port& port : graph.replaceable) rename(port.name, renames);
  for (auto [name, weight] : std::exchange(graph.weights, {})) {
    std::string changed = name;
    rename(changed, renames);
    graph.weights[changed] = std::move(weight);
  }
  for (Node& node : graph.nodes) {
    for (std::string& name : node.inputs) rename(name, renames);
    for (std::string& name : node.outputs) rename(name, renames);
    for (auto& [name, attribute] : node.attributes) {
      if (const auto* body = std::get_if<Subgraph>(&attribute)) {
        Definition copy = **body;
        rename_all(copy, renames);
        attribute = std::make_shared<const Definition>(std::move(copy));
      }
    }
  }
}

Names defined_by(const Definition& graph) {
  Names names;
  for (const Port& port : graph.inputs) names.push_back(port.name);
  for (const auto& [name, weight] : graph.weights) names.push_back(name);
  for (const Node& node : graph.nodes) {
    names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  }
  std::erase(names, "");
  return names;
}

void add_branch(const Node& owner, Definition branch, std::unordered_set<std::string>& taken,
                Definition& flat) {
  Renames renames;
  for (const std::string& name : defined_by(branch)) {
    std::string fresh = name;
    while (!taken.insert(fresh).second) fresh = owner.name + "/" + fresh;
    if (fresh != name) renames[name] = fresh;
  }
  if (!renames.empty()) rename_all(branch, renames);
  flat.weights.merge(branch.weights);
  flat.nodes.insert(flat.nodes.end(), branch.nodes.begin(), branch.nodes.end());
  for (size_t i = 0; i < owner.outputs.size(); ++i) {
    if (owner.outputs[i].empty()) continue;
    flat.nodes.push_back({.op_type = "Identity",
                          .inputs = {branch.outputs[i].name},
                          .outputs = {owner.outputs[i]},
                          .name = owner.name + (i == 0 ? "" : "/" + std::to_string(i))});
  }
}

// A condition that was computed leaves an Identity behind, whose result is added to `conditions`.
Definition with_branches(Definition flat, const Trace& trace,
                         std::unordered_set<std::string>& conditions) {
  const std::map<size_t, bool>& branches = trace.branches;
  const Names names = defined_by(flat);
  std::unordered_set<std::string> taken(names.begin(), names.end());
  const std::vector<Node> nodes = std::exchange(flat.nodes, {});
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = nodes[index];
    if (!branches.contains(index)) {
      flat.nodes.push_back(node);
      continue;
    }
    if (std::ranges::binary_search(trace.cuts, index)) {
      std::string name = node.name + "/condition";
      while (!taken.insert(name).second) name += '_';
      conditions.insert(name);
      flat.nodes.push_back({"Identity", {node.inputs[0]}, {name}, {}, name});
    }
    const char* branch = branches.at(index) ? "then_branch" : "else_branch";
    add_branch(node, *std::get<Subgraph>(node.attributes.at(branch)), taken, flat);
  }
  return flat;
}

// The lengths of the sequences are traced first.
Model with_tensor_outputs(const Model& model, const Tensors& inputs, const TraceOptions& options) {
  const Names names = defined_by(model.definition());
  std::unordered_set<std::string> taken(names.begin(), names.end());
  const auto fresh = [&](std::string name) {
    while (!taken.insert(name).second) name += '_';
    return name;
  };
  Definition measuring = model.definition();
  for (Port& port : measuring.outputs) {
    if (!port.is_sequence()) continue;
    const std::string length = fresh(port.name + "/length");
    measuring.nodes.push_back({"SequenceLength", {port.name}, {length}});
    port = {length};
  }
  const Trace trace = model.with_definition(measuring).trace(inputs, options);

  Definition split = model.definition();
  split.outputs.clear();
  for (size_t index = 0; index < model.outputs().size(); ++index) {
    const Port& port = model.outputs()[index];
    if (!port.is_sequence()) {
      split.outputs.push_back(port);
      continue;
    }
    const Constant length(trace.values.at(measuring.outputs[index].name).info());
    for (int64_t i = 0, count = length.read().to_vector<int64_t>()[0]; i < count; ++i) {
      const std::string name = fresh(port.name + "[" + std::to_string(i) + "]");
      const std::string position = fresh(name + "/position");
      split.weights[position] = Weight::of(Tensor::of({}, Ints{i}));
      split.nodes.push_back({"SequenceAt", {port.name, position}, {name}, {}, name});
      split.outputs.push_back({name});
    }
  }
  return model.with_definition(std::move(split));
}

}  // namespace

Specialised specialise(Model model, const Tensors& inputs, const TraceOptions& options) {
  if (std::ranges::any_of(model.outputs(), &Port::is_sequence)) {
    model = with_tensor_outputs(model, inputs, options);
  }
  std::unordered_set<std::string> conditions;
  Trace trace = model.trace(inputs, options);
  while (!trace.branches.empty()) {
    model = model.with_definition(with_branches(model.definition(), trace, conditions));
    trace = model.trace(inputs, options);
  }
  for (size_t index = 0; index < model.nodes().size(); ++index) {
    const Names& results = model.nodes()[index].outputs;
    if (!results.empty() && conditions.contains(results[0])) trace.cuts.push_back(index);
  }
  std::ranges::sort(trace.cuts);
  return {std::move(model), std::move(trace)};
}

}  // namespace samewise::onnx
