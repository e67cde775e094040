#include "conformance/conversion/stepped_model.hpp"

#include <set>
#include <unordered_set>

namespace samewise::conformance::conversion {

SteppedModel::SteppedModel(const Engine& engine, const onnx::Model& model, const Tensors& inputs)
    : engine_(engine), file_(model), split_(model, inputs, {.threads = engine.threads()}) {
  const std::vector<onnx::Node>& nodes = split_.model().nodes();
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& name : nodes[index].outputs) makers_[name] = index;
  }
  // A sequence is no tensor, so its node runs with each one that reads it.
  const std::function<void(size_t, onnx::Names&)> add_inputs = [&](size_t node, onnx::Names& list) {
    for (const std::string& name : onnx::tensors_read_by(nodes[node])) {
      if (!split_.has_tensor(name)) {
        if (makers_.contains(name)) add_inputs(makers_.at(name), list);
      } else if (!split_.cutter().is_constant(name) && std::ranges::count(list, name) == 0) {
        list.push_back(name);
      }
    }
  };
  const onnx::Names outputs = split_.outputs();
  std::unordered_set<std::string> needed(outputs.begin(), outputs.end());
  for (auto node = split_.nodes().rbegin(); node != split_.nodes().rend(); ++node) {
    Step step{*node, {}, {}};
    for (const std::string& name : nodes[*node].outputs) {
      if (needed.contains(name) && split_.has_tensor(name) && !split_.cutter().is_constant(name)) {
        step.outputs.push_back(name);
      }
    }
    if (step.outputs.empty()) continue;
    add_inputs(*node, step.inputs);
    needed.insert(step.inputs.begin(), step.inputs.end());
    steps_.push_back(std::move(step));
  }
  std::ranges::reverse(steps_);
  for (size_t step = 0; step < steps_.size(); ++step) {
    for (const std::string& name : steps_[step].inputs) readers_[name].push_back(step);
    for (const std::string& name : steps_[step].outputs) producers_[name] = step;
  }
}

std::optional<size_t> SteppedModel::producer(const std::string& tensor) const {
  const auto found = producers_.find(tensor);
  return found != producers_.end() ? std::optional(found->second) : std::nullopt;
}

const std::vector<size_t>& SteppedModel::readers(const std::string& tensor) const {
  static const std::vector<size_t> none;
  const auto found = readers_.find(tensor);
  return found != readers_.end() ? found->second : none;
}

bool SteppedModel::is_output(const std::string& tensor) const {
  return std::ranges::count(model().outputs(), tensor, &onnx::Port::name) > 0;
}

NodeSet SteppedModel::constant_nodes(const NodeSet& nodes) const {
  std::set<size_t> found;
  NodeSet open = nodes;
  while (!open.empty()) {
    const onnx::Node& node = model().nodes()[open.back()];
    open.pop_back();
    for (const std::string& name : onnx::tensors_read_by(node)) {
      const auto maker = makers_.find(name);
      if (maker == makers_.end() || !split_.cutter().is_constant(name)) continue;
      if (found.insert(maker->second).second) open.push_back(maker->second);
    }
  }
  return {found.begin(), found.end()};
}

Tensors SteppedModel::run(size_t step, const Tensors& operands) {
  if (const auto kept = executables_.find(step); kept != executables_.end()) {
    return engine_.run(kept->second, operands);
  }
  const Step& own = steps_[step];
  onnx::Definition definition = split_.cutter().cut({own.node}, own.outputs);
  definition.inputs.clear();
  for (const std::string& name : own.inputs) {
    definition.inputs.push_back(
        onnx::Port::fixed(name, split_.dtype_of(name), split_.shape_of(name)));
  }
  const onnx::Model part = model().with_definition(std::move(definition));
  const onnx::Trace trace = part.trace(operands, as_one_case({.threads = engine_.threads()}));
  const Executable executable = engine_.compile(trace.graph);
  bool reads_values = !trace.cuts.empty() || !trace.measured.empty();
  for (size_t i = 0; i < operands.size(); ++i)
    reads_values = reads_values || part.decides_shapes(i);
  if (!reads_values) executables_[step] = executable;
  Tensors all = operands;
  all.insert(all.end(), trace.measured.begin(), trace.measured.end());
  return engine_.run(executable, all);
}

void SteppedModel::record(const std::function<void(const std::string&, const Tensor&)>& on_result) {
  std::unordered_map<std::string, Tensor> live;
  for (size_t step = 0; step < steps_.size(); ++step) {
    Tensors operands;
    for (const std::string& name : steps_[step].inputs) {
      operands.push_back(live.contains(name) ? live.at(name) : value(name));
      if (readers(name).back() == step) live.erase(name);
    }
    const Tensors results = run(step, operands);
    for (size_t k = 0; k < results.size(); ++k) {
      const std::string& name = steps_[step].outputs[k];
      split_.record(name, results[k]);
      if (!readers(name).empty()) live[name] = results[k];
      if (on_result) on_result(name, results[k]);
    }
  }
}

Tensor SteppedModel::value(const std::string& tensor) const {
  const onnx::Cutter& cutter = split_.cutter();
  return cutter.is_constant(tensor) ? cutter.constant(tensor) : split_.recorded(tensor);
}

}  // namespace samewise::conformance::conversion
