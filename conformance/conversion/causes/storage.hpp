// How a file keeps a weight, and so how far from the original's it may honestly be.
#pragma once

#include <samewise/onnx/definition.hpp>

#include "conformance/judge/numbers.hpp"

namespace samewise::conformance::conversion::causes {

inline bool is_narrow(sw_dtype dtype) { return is_half(dtype) || is_float8(dtype); }

// As f32. Weights are large, so they never become doubles.
Tensor floats_of(const Tensor& tensor);
// Likewise, as a copy. Integers of 2 or 4 bits are unpacked.
Tensor codes_of(const onnx::Weight& weight);
inline std::span<const float> span_of(const Tensor& floats) {
  return floats.elements<const float>();
}
// Up to some thousand indices, spread over all rows and columns.
Ints sample_of(int64_t count);

struct Storage {
  std::string name = {};    // In the file.
  sw_dtype dtype = SW_F32;  // Of the floats, or of the scales.
  int64_t bits = 0;         // Of the integers; 0 if it has none.
  std::string node = {};    // The one that dequantises it.

  Numbers scales = {};  // None if it is not quantised.
  Numbers zero_points = {};
  // The scales run along an axis of `size`, with `inner` elements from one index to the next.
  int64_t size = 1;
  int64_t inner = 1;
  int64_t block = 0;

  // Throws if the scales do not fit.
  void lay_along(const Shape& shape, int64_t axis);
  size_t scale_index(int64_t element) const;
  // Calls `visit(element, scale index)` until it gives false. Says whether it never did.
  template <class Visit>
  bool all_of(int64_t count, const Visit& visit) const {
    const int64_t run = scales.size() > 1 ? inner : count;
    const int64_t stride = block > 0 && scales.size() > 1 ? 1 : 0;
    for (int64_t first = 0, index = 0; first < count; first += run) {
      const size_t k = stride != 0 ? scale_index(first) : index;
      for (int64_t i = 0; i < run; ++i) {
        if (!visit(first + i, k + i * stride)) return false;
      }
      if (++index == size) index = 0;
    }
    return true;
  }

  // In place.
  void dequantise(const Tensor& codes) const;
  double step(size_t scale) const { return bits > 0 ? std::abs(scales[scale]) : 0; }
  // The root mean square of the steps.
  double typical_step() const;
  // That of the errors which storing makes, for elements of this magnitude.
  double noise(double magnitude) const;
  // Calls `visit(element, scale index)` as `all_of` does, where `stored` is no rounding of `right`.
  bool for_strays(const Tensor& stored, const Tensor& right, double slack,
                  const std::function<bool(int64_t, size_t)>& visit) const;
};

// Of a sample.
double mean_magnitude(const Tensor& floats);

}  // namespace samewise::conformance::conversion::causes
