// Where and why subjects disagree with the reference on one model: the work of `samewise diff`.
#pragma once

#include <samewise/onnx/model.hpp>

#include "conformance/judge/judge.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

struct DiffOptions {
  std::optional<double> tolerance = {};  // If it is given, only the outputs decide.
  bool include_data = false;             // Whether files may hold the user's inputs and weights.
};

// Fills in the report, whose seed it uses. The first runner that can gives the result of a node
// that cannot be imported. Throws if there is none, or if an index of the inputs is out of range.
void run_diff(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
              const onnx::Model& model, const Tensors& inputs, const DiffOptions& options,
              Report& report, const Progress& progress = {});

}  // namespace samewise::conformance
