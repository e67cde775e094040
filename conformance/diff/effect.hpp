// What one wrong result does to a model's outputs.
#pragma once

#include "conformance/diff/split_model.hpp"
#include "conformance/diff/distance.hpp"
#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

// The model's outputs, with these results in the reference's run in place of its own. None if they
// change a shape that depends on data.
Tensors outputs_given(const SplitModel& split, const Judge& judge,
                      const TensorsByName& results);

struct Effect {
  double relative;  // As in Distance.
  bool changes_answer;
  std::string text;
  std::vector<double> by_output = {};  // Unmasked distances. None if there are no outputs.
};
Effect effect_of(const SplitModel& split, const Judge& judge, const TensorsByName& results);

// "changes the output "logits" by 0.03 of its largest value".
std::string effect_text(const onnx::Model& model, const Distance& distance);

}  // namespace samewise::conformance
