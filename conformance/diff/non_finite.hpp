// Where the NaNs and infinities of a run come from.
#pragma once

#include "conformance/diff/split_model.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

class NonFiniteTracker {
 public:
  explicit NonFiniteTracker(const SplitModel& split) : split_(split) {}

  // For each node, in the model's order.
  void on_reference(size_t node, const Submodel& part, const Tensors& results);
  // The backend made one where the reference has none.
  void on_backend(size_t node, const std::string& backend);

  // Names the one that matters most: the report's overflow, or a backend's, or one that reaches an
  // output, or else the first.
  void add_to(Report& report) const;

 private:
  const SplitModel& split_;
  std::map<std::string, size_t> producers_;  // For each tensor that has one.
  std::optional<size_t> first_;
  std::optional<std::pair<size_t, std::string>> first_on_backend_;
};

}  // namespace samewise::conformance
