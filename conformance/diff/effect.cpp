#include "conformance/diff/effect.hpp"

#include <fmt/format.h>

#include <cmath>

namespace samewise::conformance {

Distance effect_of(const Dissection& dissection, const Judge& judge, const TensorsByName& results) {
  onnx::Names changed;
  for (const auto& [name, tensor] : results) {
    const Tensor own = dissection.recorded(name);
    if (own.dtype() != tensor.dtype() || own.shape() != tensor.shape()) {
      return {.relative = HUGE_VAL, .changes_answer = true, .is_misshapen = true};
    }
    changed.push_back(name);
  }
  // The nodes that made the results may read each other's; they must not make them again.
  NodeSet rest = dissection.downstream_of(changed);
  std::erase_if(rest, [&](size_t index) {
    return std::ranges::any_of(dissection.model().nodes()[index].outputs,
                               [&](const std::string& name) { return results.contains(name); });
  });
  TensorsByName known = results;
  if (!rest.empty()) {
    try {
      const Piece piece = dissection.piece(rest, results);
      known.merge(piece.named(judge.compute(piece.c)));
    } catch (const Error& error) {
      // The results changed a shape that depends on data, and later nodes hold the old one.
      if (error.status() != SW_INVALID_ARGUMENT) throw;
      return {.relative = HUGE_VAL, .changes_answer = true, .is_misshapen = true};
    }
  }
  return Distance::between(dissection.outputs_with({}), dissection.outputs_with(known));
}

std::string effect_text(const onnx::Model& model, const Distance& distance) {
  if (distance.relative == 0) return "leaves the outputs as they are";
  const onnx::Port& port = model.outputs().at(distance.output);
  if (distance.is_misshapen) return "gives a result of the wrong shape or type";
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
