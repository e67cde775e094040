// Where and why a converted model parts from its original: the work of `diff` on two models.
#pragma once

#include "conformance/conversion/engine.hpp"
#include "conformance/diff/diff.hpp"

namespace samewise::conformance::conversion {

// Adds the subject `conversion_subject` to the report, with its comparison, results and findings,
// and repairs the model if the options ask for that. Gives the place of the worst sample.
size_t judge_conversion(const Engine& engine, const onnx::Model& original,
                        const onnx::Model& converted, std::span<const Sample> samples,
                        const DiffOptions& options, Report& report, const Progress& progress = {});

// Adds what `diff` finds of the subjects on the converted model alone, after the conversion's own.
void judge_backends(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
                    const onnx::Model& original, const onnx::Model& converted,
                    std::span<const Sample> samples, const DiffOptions& options, Report& report,
                    const Progress& progress = {});

}  // namespace samewise::conformance::conversion
