// Runs candidates for the repaired model, and measures them against the original.
#pragma once

#include "conformance/conversion/repair/repair.hpp"
#include "conformance/conversion/repair/splice.hpp"

namespace samewise::conformance::conversion {

// One run that the repaired model has to pass.
struct Check {
  enum Kind { sample, sample_in_f32, resized_call, sample_on_reference };

  Kind kind;
  size_t index;  // Of the sample or the call.

  auto operator<=>(const Check&) const = default;
};

struct Score {
  double share = infinity;   // Of the error that is allowed. Up to 1 it passes.
  OutputsGap gap = {};       // On a sample.
  std::string failure = {};  // Why there are no outputs to compare, if so.
};

class Trials {
 public:
  Trials(const RepairJob& job, const OpenSizes& sizes) : job_(job), sizes_(sizes) {}

  // The cheapest first, and among those the worst sample.
  std::vector<Check> checks_of_converted() const;
  std::vector<Check> checks_of_repair() const;
  Score score(const onnx::Model& model, const Check& check);

 private:
  Tensors run_fast(const onnx::Model& model, const Tensors& inputs);
  Tensors run_on_sample(const onnx::Model& model, const Check& check);
  Score score_on_sample(const onnx::Model& model, const Check& check);
  Score score_on_resized_call(const onnx::Model& model, size_t index);

  const RepairJob& job_;
  const OpenSizes& sizes_;
  std::map<size_t, Tensors> resized_outputs_;  // The original's.
  // A weight stays packed while an executable has it, and one candidate is much like the next.
  Executable last_;
  uint64_t runs_ = 0;
};

}  // namespace samewise::conformance::conversion
