// What one wrong result does to a model's outputs.
#pragma once

#include "conformance/causes/cause.hpp"
#include "conformance/diff/split_model.hpp"
#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

// The model's outputs, with these results in the reference's run in place of its own. None if they
// change a shape that depends on data.
Tensors outputs_given(const SplitModel& split, const Judge& judge, const TensorsByName& results);

Effect effect_of(const SplitModel& split, const Judge& judge, const TensorsByName& results);

// The effect of outputs that are this far from the reference's.
Effect effect_on_output(const onnx::Model& model, const Distance& distance);

}  // namespace samewise::conformance
