#include "conformance/diff/effect.hpp"

#include <fmt/format.h>

#include <cmath>

namespace samewise::conformance {

Tensors outputs_given(const SplitModel& split, const Judge& judge,
                      const TensorsByName& results) {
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
    const std::string form = Distance::between({split.recorded(name)}, {tensor}).misshapen;
    if (form.empty()) continue;
    return {HUGE_VAL, true, fmt::format("gives \"{}\" the wrong shape or type: {}", name, form)};
  }
  const Tensors outputs = outputs_given(split, judge, results);
  if (outputs.empty()) return {HUGE_VAL, true, "changes a shape that depends on data"};
  const Tensors expected = split.outputs_with({});
  const Distance distance = Distance::between(expected, outputs);
  Effect effect{distance.relative, distance.changes_answer,
                effect_text(split.model(), distance)};
  for (size_t k = 0; k < outputs.size(); ++k) {
    effect.by_output.push_back(unmasked_distance({expected[k]}, {outputs[k]}));
  }
  return effect;
}

std::string effect_text(const onnx::Model& model, const Distance& distance) {
  if (distance.relative == 0) return "leaves the outputs as they are";
  const onnx::Port& port = model.outputs().at(distance.output);
  if (!distance.misshapen.empty()) {
    return fmt::format("gives the output \"{}\" as {}", port.name, distance.misshapen);
  }
  if (std::isinf(distance.relative)) {
    return fmt::format("changes where the output \"{}\" has NaN or infinity", port.name);
  }
  if (distance.changed_integers > 0) {
    return fmt::format("changes {} of the elements of the output \"{}\"", distance.changed_integers,
                       port.name);
  }
  return fmt::format("changes the output \"{}\" by {:.2g} of its largest value{}", port.name,
                     distance.relative,
                     distance.changes_answer ? ", and which element is largest" : "");
}

}  // namespace samewise::conformance
