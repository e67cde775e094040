// Arithmetic and logic.
#include "conformance/cases/elementwise.hpp"
#include "conformance/ops/onnx_open.hpp"

namespace samewise::conformance {
namespace {

// The ties, their neighbours, and whole numbers to which adding a half rounds.
void add_ties(const ElementwiseCases& e) {
  const Format f = Format::of(e.dtype);
  const double below_half = 0.5 - f.spacing(0.25);
  const double odd = std::ldexp(1.0, f.precision - 1) + 1;
  e.add_values("ties", ties(e.dtype));
  e.add_values("near_ties",
               value_list(e.dtype, {below_half, -below_half, odd, -odd, 0.5 + f.spacing(0.5), -0.4,
                                    2.5 + f.spacing(2.5), 1.5 - f.spacing(1.5),
                                    -2.5 - f.spacing(2.5), 5e9, -3e9, 1e20}));
}

void add_trapping_divisions(const ElementwiseCases& e) {
  if (!is_integer(e.dtype)) return;
  // Each crash costs a new worker.
  const bool is_quick = e.dtype == SW_I32 || e.dtype == SW_I64 || e.dtype == SW_U8;
  e.add_pairs("by_zero", ValueList{6} + limits(e.dtype), {0}, is_quick);
  if (!is_signed(e.dtype)) return;
  e.add_pairs("by_minus_one", value_list(e.dtype, {lowest(e.dtype)}) + limits(e.dtype), {-1},
              is_quick);
}

void add_wide_shifts(const ElementwiseCases& e) {
  e.add_pairs("wide_count", limits(e.dtype) + ValueList{3}, wide_counts(e.dtype));
}

bool quotient_jumps(const Node&, const Band&, const Band& b) {
  return is_integer(b.dtype) || b.touches_zero();
}

bool bands_overlap(const Node&, const Band& a, const Band& b) {
  return a.low <= b.high && b.low <= a.high;
}

Mask zero_divisors(const EvaluatedNode& e) {
  return list_of(e.operand(1), [&](double b) { return b == 0 && !is_float(e.dtype()); });
}

Mask undefined_quotients(const EvaluatedNode& e) {
  const Numbers a = e.operand(0);
  const Numbers b = e.operand(1);
  Mask mask(b.size());
  for (size_t i = 0; i < b.size() && !is_float(e.dtype()); ++i) {
    mask[i] = b[i] == 0 || (b[i] == -1 && a[i] == lowest(e.dtype()));
  }
  return mask;
}

Mask wide_shifts(const EvaluatedNode& e) {
  return list_of(e.operand(1), [&](double count) { return count >= bit_width(e.dtype()); });
}

// ONNX says that a zero gives 0, and nothing of NaN.
Mask undefined_signs(const EvaluatedNode& e) {
  return list_of(e.operand(0),
                 [](double x) { return std::isnan(x) || (x == 0 && std::signbit(x)); });
}

}  // namespace

OpFamily arithmetic_family() {
  using enum Property;
  using enum ElementwiseOptions::Operands;
  const AddCases usual = elementwise_cases();
  const AddCases divisions =
      elementwise_cases({.operands = divisor_second, .more_cases = add_trapping_divisions});
  const AddCases shifts =
      elementwise_cases({.operands = shift_count_second, .more_cases = add_wide_shifts});
  const AddCases extremes = elementwise_cases({.picks = true});
  const Bound corners = corner_bound(no_jumps);
  const Bound addition = corner_bound(no_jumps, {Absorbed::as_addend});
  const OpenInOnnx open_on_wrap = open_at(integer_wraps);
  return {{
      {SW_OP_ADD, usual, addition, rounds, may_overflow, open_on_wrap},
      {SW_OP_SUB, usual, addition, rounds, may_overflow, open_on_wrap},
      {SW_OP_MUL, usual, corner_bound(no_jumps, {Absorbed::as_factor}), rounds, may_overflow,
       open_on_wrap},
      {SW_OP_DIV, divisions, corner_bound(quotient_jumps, {Absorbed::as_divisor}),
       rounds | divides | reads_zero_sign, pole_at_zero<1>, open_at(undefined_quotients)},
      {SW_OP_REM, divisions, corner_bound(jumps_anywhere), jumps | divides, no_overflow,
       open_at(zero_divisors)},
      {SW_OP_NEG, usual, corners, ordinary, no_overflow, open_on_wrap},
      {SW_OP_ABS, usual, corners, ordinary, no_overflow, open_on_wrap},
      {SW_OP_SIGN, usual, corners, jumps, no_overflow, open_at(undefined_signs)},
      {SW_OP_SQRT, elementwise_cases({.domain = uniformly(0.01, 9)}),
       corner_bound(no_jumps, {.domain_ends_at_zero = true}), rounds, no_overflow, nothing_open},
      {SW_OP_MINIMUM, extremes, corners, ordinary, no_overflow, open_at(nan_results)},
      {SW_OP_MAXIMUM, extremes, corners, ordinary, no_overflow, open_at(nan_results)},
      {SW_OP_ROUND, elementwise_cases({.first_cases = add_ties}), corners, jumps, no_overflow,
       nothing_open},
      {SW_OP_COMPARE, usual, corner_bound(bands_overlap), jumps, no_overflow, nothing_open},
      {SW_OP_SELECT, elementwise_cases({condition_first}), corner_bound(no_jumps_or_wraps),
       ordinary, no_overflow, nothing_open},
      {SW_OP_AND, usual, corners, ordinary, no_overflow, nothing_open},
      {SW_OP_OR, usual, corners, ordinary, no_overflow, nothing_open},
      {SW_OP_XOR, usual, corners, ordinary, no_overflow, nothing_open},
      {SW_OP_NOT, usual, corners, ordinary, no_overflow, nothing_open},
      {SW_OP_SHIFT_LEFT, shifts, corners, ordinary, no_overflow, open_at(wide_shifts)},
      {SW_OP_SHIFT_RIGHT, shifts, corners, ordinary, no_overflow, open_at(wide_shifts)},
  }};
}

}  // namespace samewise::conformance
