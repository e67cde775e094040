// Bands of allowed values, and the arithmetic on them that the bounds share.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {

struct JudgedNode {
  const Judge& judge;
  const Node& node;
  const Judge::Operands& operands;
  bool is_last;
  std::vector<sw_dtype> dtypes = {};  // Of the results.
  std::vector<Shape> shapes = {};
  sw_accuracy accuracy = 0;

  JudgedNode(const Judge& by, const Node& of, const Judge::Operands& on, bool last);

  Tensors values() const { return list_of(operands, &Expected::value); }
  const Tensor& value(size_t operand) const { return operands[operand]->value; }
  bool has_exact_operands() const { return std::ranges::all_of(operands, &Expected::is_exact); }
  // The reference's results, on the reference's values of the operands.
  Tensors computed() const { return judge.compute(node, values()); }
  // The node's results in f64, on these numbers in place of its float operands.
  std::vector<Numbers> in_f64(const std::vector<Numbers>& numbers) const;
};

// An operand as centres and radii. A radius is infinite if nothing is known of the element.
struct Ball {
  Numbers centre;
  Numbers radius;  // Empty if all are 0.

  explicit Ball(const Expected& expected);
  double radius_at(size_t i) const { return radius.empty() ? 0 : radius[i]; }
};
std::vector<Ball> balls_of(const JudgedNode& judged);

// Only these exact bits are allowed.
inline Expected exactly(const Tensor& value) { return {value.plain()}; }
// The same expectation, with its bands spelled out even if it is exact.
Expected banded(Expected expected);
// Bands of no width at `truth`, which is not rounded to the type.
Expected at_truth(sw_dtype dtype, const Shape& shape, Numbers truth);
// Whatever lies within `radius` of `truth`, before or after it is rounded to the type. A NaN truth
// allows NaN alone; otherwise a radius that is not finite allows anything.
Expected around(sw_dtype dtype, const Shape& shape, Numbers truth, const Numbers& radius);

void allow_anything(Expected& expected, size_t i);
Expected anything_like(const Tensor& value);
Judge::Results allow_any_results(const JudgedNode& judged);
// Makes element i exactly x.
void pin(Expected& expected, size_t i, double x);
// Whether a banded element has more than one allowed value.
bool is_uncertain(const Expected& expected, size_t i);
// The ends of each band, rounded outward to the value's type.
Tensor low_ends(const Expected& expected);
Tensor high_ends(const Expected& expected);

// How far a function's result may lie from `truth` when its first operand is x.
double function_error(const sw_op_info& op, sw_dtype dtype, double x, double truth);
// The number of terms by which a long sum is bounded, since it has to be blocked.
inline double blocked_terms(double count) {
  return count <= 4096 ? count : std::min(count, 4096 + std::log2(count));
}

// Whether the terms of a sum whose band has this radius overflow its accumulator once scaled.
bool scaled_terms_overflow(sw_dtype dtype, double radius, double terms, double factor);

// The relative error that the allowed modes add to a product in a matmul or a convolution.
double narrowing_error(sw_allow allow, sw_dtype dtype);

}  // namespace samewise::conformance
