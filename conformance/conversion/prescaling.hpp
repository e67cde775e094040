// Rewrites that scale a tensor, compute on it, and undo the scale, as to keep squares inside f16.
#pragma once

#include "conformance/conversion/stepped_model.hpp"

namespace samewise::conformance::conversion {

// If the step multiplies or divides by one number, and a few steps on that is undone: the tensors
// in between. They stand for none of the original's, however much they look like one.
onnx::Names prescaled_tensors(const SteppedModel& model, size_t step);

}  // namespace samewise::conformance::conversion
