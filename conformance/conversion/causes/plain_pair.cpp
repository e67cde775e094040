#include "conformance/conversion/causes/plain_pair.hpp"

#include "conformance/diff/node_roles.hpp"

namespace samewise::conformance::conversion::causes {
namespace {

Part with_storage_nodes(const SteppedModel& model, NodeSet nodes) {
  const SplitModel& split = model.split();
  const std::map<std::string, onnx::Weight>& weights = model.model().definition().weights;
  std::map<std::string, onnx::Weight> folded;
  onnx::Names stored;
  for (const size_t index : model.constant_nodes(nodes)) {
    const onnx::Node& node = model.model().nodes()[index];
    const std::string first = operand_of(node, 0);
    const bool widens = node.op_type == "Cast" && split.has_tensor(first) &&
                        is_narrow(split.dtype_of(first)) &&
                        split.dtype_of(node.outputs[0]) == SW_F32;
    const bool follows =
        (only_moves(node) || only_converts(node)) && std::ranges::count(stored, first) > 0;
    if (!widens && !follows && node.op_type != "DequantizeLinear") {
      if (weights.contains(first) && is_float(weights.at(first).dtype))
        folded[first] = weights.at(first);
      continue;
    }
    stored.push_back(node.outputs[0]);
    nodes.push_back(index);
  }
  Part part = Part::cut(model, nodes);
  part.folded_weights = std::move(folded);
  return part;
}

Match as_real_numbers(Match match) {
  if (match.quantisation || is_narrow(match.converted_form.dtype))
    match.converted_form.dtype = SW_F32;
  if (is_narrow(match.original_form.dtype)) match.original_form.dtype = SW_F32;
  match.quantisation.reset();
  return match;
}

Tensor operand_for(const Alignment& alignment, const MatchedRegion& region,
                   const std::string& tensor) {
  const Tensor value = std::ranges::count(region.original_inputs, tensor) > 0
                           ? alignment.original_operand(region, tensor)
                           : alignment.original().value(tensor);
  return is_narrow(value.dtype()) ? floats_of(value) : value;
}

}  // namespace

double distance(const Tensors& expected, const Tensors& actual) {
  constexpr double farthest = 1e3;
  const Gap gap = Gap::between(expected, actual);
  return gap.rms < farthest ? std::max(gap.typical, gap.rms) : farthest;
}

Part converted_part(const Alignment& alignment, const MatchedRegion& region) {
  Part part = with_storage_nodes(alignment.converted(), region.nodes);
  part.outputs = region.outputs;
  for (const std::string& name : part.outputs)
    part.forms.push_back(as_real_numbers(alignment.matches().at(name)));
  for (auto& [name, value] : part.inputs) {
    if (!alignment.matches().contains(name)) nearby::does_not_apply();
    value = alignment.forced(name);
    part.origins[name] = alignment.matches().at(name).original;
  }
  return part;
}

TensorsByName plain_inputs(const Alignment& alignment, const MatchedRegion& region,
                           const Part& part) {
  TensorsByName inputs;
  for (const auto& [name, origin] : part.origins) {
    inputs[name] = as_real_numbers(alignment.matches().at(name))
                       .as_converted(operand_for(alignment, region, origin));
  }
  return inputs;
}

PlainForm plain_original(const Alignment& alignment, const MatchedRegion& region) {
  Part part = with_storage_nodes(alignment.original(), region.original_nodes);
  for (const std::string& name : region.outputs) {
    part.outputs.push_back(alignment.matches().at(name).original);
    if (part.maker(part.outputs.back()) == nullptr) part.inputs[part.outputs.back()] = {};
  }
  TensorsByName inputs;
  for (auto& [name, value] : part.inputs) {
    inputs[name] = operand_for(alignment, region, name);
    value = converted(inputs[name], alignment.original().split().dtype_of(name));
    part.origins[name] = name;
  }
  return plain_form(part, inputs, {});
}

PlainPair::PlainPair(PlainForm converted_form, const PlainForm& original_form, Tensors expected)
    : original(original_form.part.without_identities()),
      converted(std::move(converted_form)),
      ideal(std::move(expected)) {
  restore_absorbed_clips(converted, original);
  weights = pair_weights(converted, original);
  restored = converted.part;
  for (const auto& [name, pair] : weights) {
    if (pair.right && restored.weights[name].dtype == SW_F32)
      restored.weights[name] = onnx::Weight::of(pair.right);
    const double magnitude = pair.right ? 0 : mean_magnitude(pair.stored);
    if (magnitude > 0)
      noise = std::hypot(noise, 3 * converted.storage.at(name).noise(magnitude) / magnitude);
  }
  noise = std::min(noise, 0.5);
  // An op that has no plain form keeps its own quantisers.
  if (std::ranges::any_of(restored.nodes, is_quantised_op)) noise = std::max(noise, 0.05);
  if (ideal.empty() || original_form.is_lossy()) ideal = original.run();
  result = restored.run();
  apart = distance(ideal, result);
}

}  // namespace samewise::conformance::conversion::causes
