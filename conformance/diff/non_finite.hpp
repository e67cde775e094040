// Where the NaNs and infinities of a run come from.
#pragma once

#include "conformance/diff/dissection.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

class NonFiniteTracker {
 public:
  explicit NonFiniteTracker(const Dissection& dissection) : dissection_(dissection) {}

  // For each node, in the model's order.
  void on_reference(size_t node, const Piece& piece, const Tensors& results);
  // The backend made one where the reference has none.
  void on_backend(size_t node, const std::string& backend);

  // Names the one that matters most: the report's overflow, or a backend's, or one that reaches an
  // output, or else the first.
  void tell(Report& report) const;

 private:
  const Dissection& dissection_;
  std::map<std::string, size_t> makers_;  // For each tensor that has one.
  std::optional<size_t> first_;
  std::optional<std::pair<size_t, std::string>> first_on_backend_;
};

}  // namespace samewise::conformance
