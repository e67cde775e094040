// Where and why a converted model parts from its original: the work of `diff` on two models.
#pragma once

#include "conformance/conversion/outputs.hpp"
#include "conformance/conversion/ports.hpp"
#include "conformance/diff/diff.hpp"

namespace samewise::conformance::conversion {

struct JudgedConversion {
  PortPairs ports;
  size_t analysed = 0;  // The place of the sample that was looked into first.
  // For each sample.
  std::vector<Tensors> expected = {};
  std::vector<Tolerance> tolerances = {};
};

// Adds the subject `conversion_subject` to the report, with its comparison, results and findings,
// and repairs the model if the options ask for that.
JudgedConversion judge_conversion(const Engine& engine, const Judge& judge,
                                  const onnx::Model& original, const onnx::Model& converted,
                                  std::span<const Sample> samples, const DiffOptions& options,
                                  Report& report, const Progress& progress = {});

// Adds what `diff` finds of the subjects on the converted model alone, after the conversion's own.
void judge_backends(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
                    const JudgedConversion& judged, std::span<const Sample> samples,
                    const DiffOptions& options, Report& report, const Progress& progress = {});

}  // namespace samewise::conformance::conversion
