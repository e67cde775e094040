// `--fix`: the converted model with as few regions as possible put back to the original's.
#pragma once

#include "conformance/conversion/outputs.hpp"
#include "conformance/conversion/ranking.hpp"
#include "conformance/diff/diff.hpp"

namespace samewise::conformance::conversion {

// Throws if writing there would overwrite one of the models or its external data, or must fail.
// Unless the model `is_changed`, a file that holds just the converted model loses nothing.
void check_repair_path(const std::string& path, const onnx::Model& original,
                       const onnx::Model& converted, bool is_changed = false);

struct RepairJob {
  std::string path;
  Alignment& alignment;  // On the worst sample that the converted model runs.
  const std::vector<RankedRegion>& ranking;
  const Tolerance& tolerance;
  bool is_tolerance_given;
  std::span<const Sample> samples;
  const std::vector<Tensors>& expected;  // The original's outputs for each sample.
  size_t worst_sample;
  const OutputsGap& gap;  // On that one.
  Progress progress = {};
};

// It writes only a file that it has seen agree on every sample.
Repair repair(const RepairJob& job);

}  // namespace samewise::conformance::conversion
