// Findings as small ONNX files with their inputs, ready to attach to a bug report.
#pragma once

#include "conformance/report.hpp"

namespace samewise::conformance {

// With its parents.
void make_folder(const std::string& path);

// Gives each finding that ONNX can express a folder with model.onnx, inputs.npz, expected.npz,
// actual.npz and finding.txt, and sets its `repro_file`. A note tells of the others.
void write_repros(Report& report, const std::string& folder);

}  // namespace samewise::conformance
