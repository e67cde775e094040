// Tensors as lists of numbers, and the limits of their types.
#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <samewise/cpp/tensor.hpp>

namespace samewise::conformance {

using Numbers = std::vector<double>;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// As functions that an algorithm can be given.
inline bool is_nan(double x) { return std::isnan(x); }
inline bool is_infinite(double x) { return std::isinf(x); }
inline bool is_non_finite(double x) { return !std::isfinite(x); }

// A binary floating-point format.
struct Format {
  int precision;     // In bits, with the hidden one.
  int min_exponent;  // Of the smallest normal number.
  double max;

  static Format of(sw_dtype dtype);
  // The narrowest in which a sum of this type may be kept.
  static Format of_sum(sw_dtype dtype) { return of(dtype == SW_F64 ? SW_F64 : SW_F32); }
  static Format tf32() { return {11, -126, 0x1.ffcp127}; }

  double tiny() const { return std::ldexp(1.0, min_exponent); }
  double roundoff() const { return std::ldexp(1.0, -precision); }
  // The distance between neighbours at x. Past the range it is that at `max`.
  double spacing(double x) const;
  // Half to even. Overflow gives infinity.
  double nearest(double x) const;
  double down(double x) const;
  double up(double x) const { return -down(-x); }
  double toward_zero(double x) const { return x < 0 ? up(x) : down(x); }
  double flushed(double x) const { return std::abs(x) < tiny() ? std::copysign(0.0, x) : x; }
};

inline bool is_half(sw_dtype dtype) { return dtype == SW_F16 || dtype == SW_BF16; }
inline bool is_float8(sw_dtype dtype) { return dtype == SW_F8E4M3FN || dtype == SW_F8E5M2; }
inline bool is_wide_float(sw_dtype dtype) { return is_float(dtype) && !is_float8(dtype); }
inline int bit_width(sw_dtype dtype) { return static_cast<int>(sw_dtype_bits(dtype)); }

// The finite range of any type. The top of a 64-bit integer is rounded up.
double lowest(sw_dtype dtype);
double highest(sw_dtype dtype);
// For a whole number, and exact at the top of a 64-bit integer too.
inline bool is_in_range(sw_dtype dtype, double x) {
  return x >= lowest(dtype) && x < highest(dtype) + 1;
}

// In row-major order. 64-bit integers are rounded.
Numbers numbers_of(const Tensor& tensor);
// Floats round half to even; integers truncate and saturate.
Tensor tensor_of(sw_dtype dtype, const Shape& shape, const Numbers& numbers);
inline Tensor converted(const Tensor& tensor, sw_dtype dtype) {
  return tensor.dtype() == dtype ? tensor : tensor_of(dtype, tensor.shape(), numbers_of(tensor));
}
// Integers exactly (a u64 wraps), and floats as their bits.
Ints words_of(const Tensor& tensor);
// Keeps the low bits of each word.
Tensor tensor_of_words(sw_dtype dtype, const Shape& shape, const Ints& words);

// The elements at these row-major indices.
Tensor picked(const Tensor& tensor, const Shape& shape, const Ints& indices);
// The elements at `origin` + index . `steps`, counted in row-major order.
Tensor strided_copy(const Tensor& tensor, const Shape& shape, const Ints& steps, int64_t origin);
Ints dense_strides(const Shape& shape);
Ints coordinates(const Shape& shape, int64_t index);

// function(x) for each x of any list. The function may be a member.
template <class List, class Function>
auto list_of(const List& list, const Function& function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *list.begin()))>> results;
  for (const auto& x : list) results.push_back(std::invoke(function, x));
  return results;
}

template <class Function>
Numbers mapped(Numbers numbers, const Function& function) {
  for (double& x : numbers) x = function(x);
  return numbers;
}

template <class Function>
Tensor mapped(const Tensor& tensor, const Function& function) {
  return tensor_of(tensor.dtype(), tensor.shape(), mapped(numbers_of(tensor), function));
}

template <class Function>
Tensor mapped_words(const Tensor& tensor, const Function& function) {
  Ints words = words_of(tensor);
  for (int64_t& word : words) word = function(word);
  return tensor_of_words(tensor.dtype(), tensor.shape(), words);
}

// The shortest text that names this value of the type.
std::string number_text(sw_dtype dtype, double x);
std::string element_text(const Tensor& tensor, int64_t index);
// "2.5", "[1, 2]" or "[[1, 2], [3, 4]]"; only the type and shape if it has over `limit` elements.
std::string tensor_text(const Tensor& tensor, int64_t limit = 8);

}  // namespace samewise::conformance
