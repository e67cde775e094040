#include "conformance/diff/effect.hpp"

namespace samewise::conformance {

Tensors outputs_given(const SplitModel& split, const Judge& judge, const TensorsByName& results) {
  onnx::Names changed;
  for (const auto& [name, tensor] : results) changed.push_back(name);
  // The nodes that made the results may read each other's; they must not make them again.
  NodeSet rest = split.downstream_of(changed);
  std::erase_if(rest, [&](size_t index) {
    return std::ranges::any_of(split.model().nodes()[index].outputs,
                               [&](const std::string& name) { return results.contains(name); });
  });
  TensorsByName known = results;
  if (!rest.empty()) {
    try {
      const Submodel part = split.submodel(rest, results);
      known.merge(part.named(judge.compute(part.c)));
    } catch (const Error& error) {
      // The results changed a shape that depends on data, and later nodes hold the old one, or
      // cannot hold the new one.
      if (error.status() != SW_INVALID_ARGUMENT && error.status() != SW_OUT_OF_MEMORY) throw;
      return {};
    }
  }
  return split.outputs_with(known);
}

Effect effect_of(const SplitModel& split, const Judge& judge, const TensorsByName& results) {
  for (const auto& [name, tensor] : results) {
    const Distance distance = Distance::between({split.recorded(name)}, {tensor});
    if (distance.misshapen.empty()) continue;
    return {.kind = Effect::misshapen_result, .tensor = name, .distance = distance};
  }
  const Tensors outputs = outputs_given(split, judge, results);
  if (outputs.empty()) return {.kind = Effect::changed_shape};
  const Tensors expected = split.outputs_with({});
  Effect effect = effect_on_output(split.model(), Distance::between(expected, outputs));
  for (size_t k = 0; k < outputs.size(); ++k) {
    effect.by_output.push_back(unmasked_distance({expected[k]}, {outputs[k]}));
  }
  return effect;
}

Effect effect_on_output(const onnx::Model& model, const Distance& distance) {
  return {distance.relative, distance.changes_answer, Effect::on_output,
          model.outputs().at(distance.output).name, distance};
}

}  // namespace samewise::conformance
