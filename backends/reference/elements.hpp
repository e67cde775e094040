// Kernels compute in one of three number types, whatever type the elements have in memory:
//
//   double       holds every float, and every integer of up to 32 bits
//   long double  holds every element
//   Integer      holds every integer, signed or not, and bool
//
// Storing a number is the only rounding. A float rounds once, half to even, and overflows to
// infinity. Into an integer type, an Integer wraps, while a float truncates and saturates, and NaN
// gives 0. Into bool, all but zero is true.
#pragma once

#include <limits>
#include <samewise/sdk/node.hpp>
#include <type_traits>

namespace samewise::reference {

using Integer = __int128;
static_assert(std::numeric_limits<long double>::digits >= 64, "long double must hold an i64");

inline bool is_signed_integer(sw_dtype dtype) {
  return sw_dtype_code(dtype) == sw_dtype_code(SW_I8);
}

// bool counts as an integer type.
inline bool is_integer(sw_dtype dtype) {
  return is_signed_integer(dtype) || sw_dtype_code(dtype) == sw_dtype_code(SW_U8) ||
         dtype == SW_BOOL;
}

// The range of an integer type.
Integer lowest_integer(sw_dtype dtype);
Integer highest_integer(sw_dtype dtype);

// The largest finite value of a float type.
double largest_float(sw_dtype dtype);

// What `x` becomes when it is stored in a float type.
double rounded_to(sw_dtype dtype, double x);

// The elements of a dense tensor, read and written as numbers.
template <class Number>
class Elements {
 public:
  explicit Elements(const sw_view& view);

  Number operator[](int64_t index) const { return codec_.load(data_, index); }
  void store(int64_t index, Number value) const { codec_.store(data_, index, value); }

  void load_run(int64_t first, int64_t count, Number* out) const {
    codec_.load_run(data_, first, count, out);
  }
  void store_run(int64_t first, int64_t count, const Number* values) const {
    codec_.store_run(data_, first, count, values);
  }

 private:
  struct Codec {
    Number (*load)(const void*, int64_t);
    void (*store)(void*, int64_t, Number);
    void (*load_run)(const void*, int64_t, int64_t, Number*);
    void (*store_run)(void*, int64_t, int64_t, const Number*);
  };

  void* data_;
  Codec codec_{};
};

extern template class Elements<double>;
extern template class Elements<long double>;
extern template class Elements<Integer>;

// These call `kernel` with a zero of the number type in which to compute on `dtype`.

// For ops that only compare, or that round as the type itself does.
template <class Kernel>
void with_exact_number(sw_dtype dtype, const Kernel& kernel) {
  is_integer(dtype) ? kernel(Integer{}) : kernel(double{});
}

// For functions and sums of floats.
template <class Kernel>
void with_wider_float(sw_dtype dtype, const Kernel& kernel) {
  dtype == SW_F64 ? kernel(0.0L) : kernel(double{});
}

}  // namespace samewise::reference
