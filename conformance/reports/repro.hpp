// Findings as small ONNX files with their inputs, ready to attach to a bug report.
#pragma once

#include <filesystem>

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// With its parents.
void make_folder(const std::string& path);

// Absolute and without links, also if the file does not exist yet. Empty if that fails.
std::filesystem::path real_path(const std::filesystem::path& path);

// Throws if the file is in the folder of an earlier repro, which a new one could replace.
void keep_repros_off(const std::string& file, const std::string& folder);

// Gives each finding that ONNX can express a folder with model.onnx, inputs.npz, expected.npz,
// actual.npz, finding.txt and, for a runner, repro.py. Sets its `repro_file`. A note tells of the
// backends' other findings.
void write_repros(Report& report, std::span<const std::unique_ptr<Subject>> subjects,
                  const std::string& folder);

}  // namespace samewise::conformance
