// Where and why subjects disagree with the reference on one model: the work of `samewise diff`.
#pragma once

#include <samewise/onnx/model.hpp>

#include "conformance/judge/judge.hpp"
#include "conformance/report.hpp"

namespace samewise::conformance {

// Fills in the report, whose seed it uses. The model is one that was loaded from a file.
void run_diff(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
              const onnx::Model& model, const Tensors& inputs, Report& report,
              const Progress& progress = {});

}  // namespace samewise::conformance
