#include "conformance/diff/effect.hpp"

#include <fmt/format.h>

#include <cmath>

namespace samewise::conformance {

Distance effect_of(const Dissection& dissection, const Judge& judge, const TensorsByName& results) {
  onnx::Names changed;
  for (const auto& [name, tensor] : results) {
    const Tensor own = dissection.recorded(name);
    if (own.dtype() != tensor.dtype() || own.shape() != tensor.shape()) {
      return {HUGE_VAL, 0, true};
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
    const Piece piece = dissection.piece(rest, results);
    const Tensors outputs = judge.compute(piece.c);
    for (size_t k = 0; k < outputs.size(); ++k) known[piece.outputs[k]] = outputs[k];
  }
  Tensors expected;
  Tensors actual;
  for (const onnx::Port& port : dissection.model().outputs()) {
    expected.push_back(dissection.recorded(port.name));
    actual.push_back(known.contains(port.name) ? known[port.name] : expected.back());
  }
  return Distance::between(expected, actual);
}

std::string effect_text(const onnx::Model& model, const Distance& distance) {
  if (distance.relative == 0) return "leaves the outputs as they are";
  const onnx::Port& port = model.outputs().at(distance.output);
  if (std::isinf(distance.relative)) {
    return fmt::format("changes the NaNs, the infinities or the shape of the output \"{}\"",
                       port.name);
  }
  const bool moves_top = distance.changes_answer && is_float(port.dtype);
  return fmt::format("changes the output \"{}\" by {:.2g} of its largest value{}", port.name,
                     distance.relative, moves_top ? ", and which element is largest" : "");
}

}  // namespace samewise::conformance
