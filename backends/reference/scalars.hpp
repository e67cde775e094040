// The rules for single numbers that several op families share.
#pragma once

#include <cmath>

#include "elements.hpp"

namespace samewise::reference {

template <class Number>
bool is_nan(Number x) {
  if constexpr (std::is_floating_point_v<Number>) return std::isnan(x);
  return false;
}

// NaN if either is NaN.
template <class Number>
Number maximum(Number a, Number b) {
  return a > b || is_nan(a) ? a : b;
}

template <class Number>
Number minimum(Number a, Number b) {
  return a < b || is_nan(a) ? a : b;
}

// An Integer keeps the low 64 bits, which are all that a store reads, and so never overflows.
template <class Number>
Number times(Number a, Number b) {
  if constexpr (std::is_floating_point_v<Number>) {
    return a * b;
  } else {
    return static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
  }
}

// By one of the SW_ROUND_ modes. The result has the sign of x.
inline double round_to_whole(double x, int64_t rounding) {
  if (rounding == SW_ROUND_FLOOR) return std::floor(x);
  if (rounding == SW_ROUND_CEIL) return std::ceil(x);
  if (rounding == SW_ROUND_TOWARD_ZERO) return std::trunc(x);
  const double even = std::rint(x);
  if (rounding == SW_ROUND_HALF_TO_EVEN || std::abs(x - even) != 0.5) return even;
  const bool up =
      rounding == SW_ROUND_HALF_UP || (rounding == SW_ROUND_HALF_AWAY_FROM_ZERO && x > 0);
  return std::copysign(up ? x + 0.5 : x - 0.5, x);
}

// By one of the SW_REDUCE_ ways, but for replace.
template <class Number>
Number combine(int64_t reduction, Number a, Number b) {
  switch (reduction) {
    case SW_REDUCE_SUM: return a + b;
    case SW_REDUCE_PRODUCT: return times(a, b);
    case SW_REDUCE_MAX: return maximum(a, b);
    default: return minimum(a, b);
  }
}

// What no elements of type `dtype` combine to.
template <class Number>
Number identity(int64_t reduction, sw_dtype dtype) {
  if (reduction == SW_REDUCE_SUM) return 0;
  if (reduction == SW_REDUCE_PRODUCT) return 1;
  if constexpr (std::is_floating_point_v<Number>) {
    return reduction == SW_REDUCE_MAX ? -HUGE_VAL : HUGE_VAL;
  } else {
    return reduction == SW_REDUCE_MAX ? lowest_integer(dtype) : highest_integer(dtype);
  }
}

// Calls `kernel` with a zero of the number type in which to combine elements. A product needs the
// range of long double: nine f32 factors can overflow a double on the way to a finite result.
template <class Kernel>
void with_accumulator(sw_dtype dtype, int64_t reduction, const Kernel& kernel) {
  if (is_integer(dtype)) return kernel(Integer{});
  with_wider_float(reduction == SW_REDUCE_PRODUCT ? sw_dtype{SW_F64} : dtype, kernel);
}

}  // namespace samewise::reference
