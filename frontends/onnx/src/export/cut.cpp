#include <cmath>
#include <random>
#include <samewise/onnx/cut.hpp>

#include "import/tracer.hpp"

namespace samewise::onnx {
namespace {

using NameSet = std::set<std::string>;

Names visible_results(const Model& model, const NameSet& chosen) {
  NameSet read_inside;
  NameSet read_outside;
  for (const Port& output : model.outputs()) read_outside.insert(output.name);
  for (const Node& node : model.nodes()) {
    (chosen.contains(node.name) ? read_inside : read_outside)
        .insert(node.inputs.begin(), node.inputs.end());
  }
  Names results;
  for (const Node& node : model.nodes()) {
    if (!chosen.contains(node.name)) continue;
    bool is_read = false;
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      if (read_outside.contains(name)) results.push_back(name);
      is_read |= read_outside.contains(name) || read_inside.contains(name);
    }
    if (!is_read) results.push_back(node.outputs[0]);
  }
  return results;
}

Weight noise_like(const Weight& weight, std::mt19937_64& random) {
  std::vector<double> numbers = weight.constant.read().to_doubles();
  double least = HUGE_VAL;
  double greatest = -HUGE_VAL;
  for (const double number : numbers) {
    if (!std::isfinite(number)) continue;
    least = std::min(least, number);
    greatest = std::max(greatest, number);
  }
  for (double& number : numbers) {
    // An infinity is part of a mask, and no secret.
    if (std::isfinite(number)) {
      number = std::lerp(least, greatest, static_cast<double>(random() >> 11) * 0x1p-53);
    }
  }
  return Weight::of(Tensor::from_doubles(weight.dtype, weight.shape, numbers));
}

}  // namespace

Definition cut(const Model& model, const Trace& trace, const Names& nodes, const Names& outputs) {
  const NameSet chosen(nodes.begin(), nodes.end());
  const Calculator calculator;
  Folder folder(trace.graph, calculator);
  Definition part{model.definition().opset};
  NameSet defined = {""};
  for (const Node& node : model.nodes()) {
    if (!chosen.contains(node.name)) continue;
    for (const std::string& name : node.inputs) {
      if (!defined.insert(name).second) continue;
      const auto weight = model.definition().weights.find(name);
      if (weight != model.definition().weights.end()) {
        part.weights.insert(*weight);
      } else if (const Value& value = trace.values.at(name); folder.is_known(value)) {
        part.weights[name] = Weight::of(folder.evaluate(value));
      } else {
        part.inputs.push_back(Port::fixed(name, value.dtype(), value.shape()));
      }
    }
    defined.insert(node.outputs.begin(), node.outputs.end());
    part.nodes.push_back(node);
  }
  for (const std::string& name : chosen) {
    if (std::ranges::count(part.nodes, name, &Node::name) == 0) {
      invalid("{}: there is no node \"{}\"", model.label(), name);
    }
  }
  for (const std::string& name : outputs.empty() ? visible_results(model, chosen) : outputs) {
    const auto value = trace.values.find(name);
    if (!defined.contains(name) || value == trace.values.end()) {
      invalid("{}: the chosen nodes do not make \"{}\"", model.label(), name);
    }
    part.outputs.push_back(Port::fixed(name, value->second.dtype(), value->second.shape()));
  }
  return part;
}

Definition with_made_up_weights(Definition definition, uint64_t seed) {
  const auto structural = find_structural(definition.nodes);
  std::mt19937_64 random(seed);
  const auto replace = [&](const std::string& name, Weight& weight) {
    if (weight.dtype == 0 || !is_float(weight.dtype) || structural.contains(name)) return;
    if (element_count(weight.shape) > 1) weight = noise_like(weight, random);
  };
  for (auto& [name, weight] : definition.weights) replace(name, weight);
  for (Node& node : definition.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      if (auto* weight = std::get_if<Weight>(&attribute)) replace(node.outputs.at(0), *weight);
    }
  }
  return definition;
}

}  // namespace samewise::onnx
