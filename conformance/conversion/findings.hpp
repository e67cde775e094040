// Makes findings of the regions that harm the outputs.
#pragma once

#include <set>

#include "conformance/conversion/outputs.hpp"
#include "conformance/conversion/ranking.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance::conversion {

class ConversionFindings {
 public:
  explicit ConversionFindings(double tolerance) : tolerance_(tolerance) {}

  // For each sample that is looked into, the worst first.
  void add(Alignment& alignment, const std::vector<RankedRegion>& ranking, const OutputsGap& whole);
  // The converted model threw this on a sample. `takes_others`: it ran one with other sizes.
  void add_failure(const onnx::Model& converted, const Tensors& inputs, const Error& error,
                   bool takes_others);

  // By their effects over those samples, without verdicts.
  std::vector<Finding> ranked() const;
  // Whose fault it is, if the outputs differ.
  Cause fault() const;
  // Whether the original is the one of the two that is quantised, or has the narrower type.
  bool may_be_swapped() const { return original_roundoff_ > std::max(converted_roundoff_, 1e-6); }
  bool is_only_original_quantised() const { return may_be_swapped() && original_roundoff_ == 1; }

 private:
  struct Entry {
    Finding finding;
    bool is_honest_loss = false;
    double squares = 0;  // Of its `Effect::rms` in each sample.
  };

  Entry& entry_for(const std::string& key, Finding finding);
  void add_output_fault(const Alignment& alignment, const Distance& difference);
  void add_input_losses(const Alignment& alignment, const OutputsGap& whole);
  bool matters(const Effect& effect, const OutputsGap& whole, bool only_rounds) const;
  std::vector<const Entry*> in_order() const;

  double tolerance_;
  std::vector<Entry> entries_;
  std::map<std::string, size_t> by_key_;
  std::map<std::string, size_t> by_principal_;
  std::set<std::string> case_ids_ = {"model"};
  size_t samples_ = 0;
  double worst_rms_ = 0;
  // The narrowest of each model, or 1 if it is quantised.
  double original_roundoff_ = 0;
  double converted_roundoff_ = 0;
  bool does_rounding_explain_ = false;  // If there is no finding.
};

}  // namespace samewise::conformance::conversion
