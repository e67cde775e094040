// What ONNX allows one node beyond the bounds of our lowering of it.
#pragma once

#include "conformance/judge/numbers.hpp"
#include "conformance/latitude/lowered_model.hpp"

namespace samewise::conformance {

// For the ops whose text says more, or less, than follows from their lowering.
struct NodeRules {
  // Widens each of the node's results.
  void (*widen_result)(const LoweredNode&, Expected& result) = nullptr;
  // Widens the first factor of its matrix product, and says whether it did.
  bool (*widen_factor)(const LoweredNode&, Expected& factor) = nullptr;
  // Whether ONNX defines no result at all on these operands.
  bool (*is_undefined)(const LoweredNode&) = nullptr;
  // The attribute that names the type of its sums, which is f32 without it.
  std::string_view sum_type = {};
  // No runtime computes it in the steps of our lowering.
  bool has_own_algorithm = false;
};
const NodeRules& rules_of(const onnx::Node& node);
// The type that the node asks for its sums, or 0 if ONNX names none.
sw_dtype sum_type_of(const LoweredNode& own);

// The band grows outward to the type's values, and no longer says what error is typical.
void widen_band(Expected& banded, size_t i, double radius);

inline double finite_size(double x) { return std::isfinite(x) ? std::abs(x) : 0; }
// The size of a formula's terms, as far as its results show it. A mask's huge numbers do not count.
double size_of_terms(const std::vector<double>& results);

}  // namespace samewise::conformance
