// Where and why subjects disagree with the reference on one model: the work of `samewise diff`.
#pragma once

#include <samewise/onnx/model.hpp>

#include "conformance/judge/judge.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

struct DiffOptions {
  std::optional<double> tolerance = {};  // If it is given, only the outputs decide.
  bool include_data = false;             // Whether files may hold the user's inputs and weights.
  std::string fix = {};                  // For two models: where to write the repaired one.
};

// One set of inputs, in the order of the model's, or of the original's if there are two.
struct Sample {
  Tensors inputs;
  std::string label = {};  // Such as its file's name.
  // If the original is a framework's program: its outputs, which then decide, and its export for
  // these very inputs, which then stands for the original.
  Tensors outputs = {};
  std::optional<onnx::Model> own_export = {};
};

// Fills in the report, whose seed it uses. The first runner that can gives the result of a node
// that cannot be imported. Throws if there is none, or if an index of the inputs is out of range.
// The report is that of the worst sample.
void run_diff(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
              const onnx::Model& model, std::span<const Sample> samples, const DiffOptions& options,
              Report& report, const Progress& progress = {});

}  // namespace samewise::conformance
