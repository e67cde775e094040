// The results that the semantics allow.
#pragma once

#include <samewise/cpp/tensor.hpp>

namespace samewise::conformance {

// Bits of Expected::also.
enum : uint8_t {
  also_nan = 1,       // NaN is allowed besides the band.
  also_infinite = 2,  // So is either infinity.
  signed_zero = 4     // The band is one zero, and its sign counts.
};

// What one tensor may hold.
struct Expected {
  Tensor value;  // The reference's result: plain, and in the result's type.

  // All empty if only the bits of `value` will do. Else element i lies in [low[i], high[i]], or
  // is what also[i] allows. Where NaN alone is allowed, both ends are NaN.
  std::vector<double> truth = {};  // Before it is rounded to the result's type.
  std::vector<double> low = {};
  std::vector<double> high = {};
  std::vector<uint8_t> also = {};

  bool any_zero_sign = false;

  // For a sum, and whatever it may absorb: how many terms it has. Else 0.
  double terms = 0;
  // For a plain sum: the unit roundoff times the sum of its terms' magnitudes. Else empty.
  std::vector<double> unit = {};
  // The share of the true value that a plain sum may typically lose by rounding toward zero.
  double truncation = 0;

  bool is_exact() const { return low.empty(); }
};

struct Expectation {
  std::vector<Expected> outputs;
  bool judges_typical_error = false;
};

}  // namespace samewise::conformance
