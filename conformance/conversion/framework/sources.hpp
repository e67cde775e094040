// Where in the user's program each finding lies.
#pragma once

#include <samewise/onnx/model.hpp>

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// Fills in `module` and `source_line` from the model that has the findings' `nodes`, or else from
// the one that has their `original_nodes`.
void add_sources(Report& report, const onnx::Model& model, const onnx::Model* original = nullptr);

}  // namespace samewise::conformance
