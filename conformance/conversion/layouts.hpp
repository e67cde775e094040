// Finds the inputs and outputs in which a converted model has the channels in another place.
#pragma once

#include "conformance/conversion/engine.hpp"
#include "conformance/conversion/ports.hpp"
#include "conformance/diff/diff.hpp"

namespace samewise::conformance::conversion {

// Shapes decide, and where they leave a choice, the values on the first sample that runs. A
// Transpose that is lost or added at one end is a fault, and no layout. So an output moves only if
// an input does so too, or if its shape demands that and the original does not end in a Transpose;
// and an input whose shape would do as it is moves only if an output does.
Layouts find_layouts(const Engine& engine, const onnx::Model& original,
                     const onnx::Model& converted, std::span<const Sample> samples);

}  // namespace samewise::conformance::conversion
