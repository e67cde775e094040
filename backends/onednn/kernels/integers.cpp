// Integer and bool kernels. oneDNN's own pass through f32.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/scalar_loop.hpp"

namespace samewise::onednn {
namespace {

template <class T>
constexpr bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

template <class T>
T negated(T x) {
  return static_cast<T>(Wrapping<T>{0} - static_cast<Wrapping<T>>(x));
}

// A negative count is a large unsigned one.
template <class T>
bool is_shift_in_range(T count) {
  return static_cast<std::make_unsigned_t<T>>(count) < sizeof(T) * 8;
}

// The CPU traps on a divisor of 0, and on MIN / -1.
template <class T, bool Floor>
T quotient(T a, T b) {
  if (b == 0) return 0;
  if (is_negative(b) && b == static_cast<T>(-1)) return negated(a);
  return a / b - (Floor && a % b != 0 && is_negative(a) != is_negative(b) ? 1 : 0);
}

template <class T, bool Floor>
T residue(T a, T b) {
  if (b == 0) return a;
  if (is_negative(b) && b == static_cast<T>(-1)) return 0;
  const T rest = a % b;
  return Floor && rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
}

// The ops whose bits do not depend on the sign of the type; null for the others.
template <class T>
Kernel signless_kernel(sw_op op, int64_t mode) {
  using W = Wrapping<T>;
  switch (op) {
    case SW_OP_ADD: return loop_of<T>([](W a, W b) { return a + b; });
    case SW_OP_SUB: return loop_of<T>([](W a, W b) { return a - b; });
    case SW_OP_MUL: return loop_of<T>([](W a, W b) { return a * b; });
    case SW_OP_NEG: return loop_of<T>([](T x) { return negated(x); });
    case SW_OP_AND: return loop_of<T>([](T a, T b) { return a & b; });
    case SW_OP_OR: return loop_of<T>([](T a, T b) { return a | b; });
    case SW_OP_XOR: return loop_of<T>([](T a, T b) { return a ^ b; });
    case SW_OP_NOT: return loop_of<T>([](T x) { return ~x; });
    case SW_OP_SHIFT_LEFT:
      return loop_of<T>([](W x, T count) { return is_shift_in_range(count) ? x << count : 0; });
    case SW_OP_COMPARE:
      if (mode == SW_COMPARE_EQ) return loop_of<T, uint8_t>([](T a, T b) { return a == b; });
      if (mode == SW_COMPARE_NE) return loop_of<T, uint8_t>([](T a, T b) { return a != b; });
  }
  return nullptr;
}

template <class T>
Kernel sign_aware_kernel(sw_op op, int64_t mode) {
  const bool floors = mode == SW_DIVISION_FLOOR;
  switch (op) {
    case SW_OP_DIV:
      if (floors) return loop_of<T>([](T a, T b) { return quotient<T, true>(a, b); });
      return loop_of<T>([](T a, T b) { return quotient<T, false>(a, b); });
    case SW_OP_REM:
      if (floors) return loop_of<T>([](T a, T b) { return residue<T, true>(a, b); });
      return loop_of<T>([](T a, T b) { return residue<T, false>(a, b); });
    case SW_OP_ABS: return loop_of<T>([](T x) { return is_negative(x) ? negated(x) : x; });
    case SW_OP_SIGN: return loop_of<T>([](T x) { return int{x > 0} - int{is_negative(x)}; });
    case SW_OP_RELU: return loop_of<T>([](T x) { return is_negative(x) ? T{0} : x; });
    case SW_OP_MINIMUM: return loop_of<T>([](T a, T b) { return a < b ? a : b; });
    case SW_OP_MAXIMUM: return loop_of<T>([](T a, T b) { return a < b ? b : a; });
    case SW_OP_SHIFT_RIGHT:
      return loop_of<T>([](T x, T count) -> T {
        if (is_shift_in_range(count)) return x >> count;
        return is_negative(x) ? static_cast<T>(-1) : T{0};
      });
    case SW_OP_COMPARE:
      if (mode == SW_COMPARE_LT) return loop_of<T, uint8_t>([](T a, T b) { return a < b; });
      return loop_of<T, uint8_t>([](T a, T b) { return a <= b; });
  }
  no_kernel();
}

// Two vectors of AVX-512.
template <class T>
constexpr int64_t totals_at_once = 128 / sizeof(T);

template <class T, class Combine>
void combine_along(const void* x, int64_t count, void* out) {
  constexpr int64_t width = totals_at_once<T>;
  const auto* elements = static_cast<const T*>(x);
  T total = elements[0];
  int64_t done = 1;
  if (count >= 2 * width) {
    T totals[width];
    std::copy_n(elements, width, totals);
    for (done = width; done + width <= count; done += width) {
      scalar_loop<T, T, Combine>(totals, elements + done, nullptr, totals, width);
    }
    total = std::reduce(totals + 1, totals + width, totals[0], Combine{});
  }
  for (; done < count; ++done) total = Combine{}(total, elements[done]);
  *static_cast<T*>(out) = total;
}

template <class T, class Combine>
void combine_across(const void* const* rows, int64_t row_count, void* out, int64_t count) {
  if (row_count == 1) std::memmove(out, rows[0], count * sizeof(T));
  for (int64_t row = 1; row < row_count; ++row) {
    scalar_loop<T, T, Combine>(row == 1 ? rows[0] : out, rows[row], nullptr, out, count);
  }
}

template <class T, class Combine>
Reducers reducers_of(Combine /*combine*/) {
  return {widest<combine_along<T, Combine>>(), widest<combine_across<T, Combine>>()};
}

template <class T>
void select_loop(const void* condition, const void* a, const void* b, void* out, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const T first = static_cast<const T*>(a)[i];
    const T second = static_cast<const T*>(b)[i];
    static_cast<T*>(out)[i] = static_cast<const uint8_t*>(condition)[i] != 0 ? first : second;
  }
}

}  // namespace

Kernel integer_kernel(sw_op op, sw_dtype dtype, int64_t mode) {
  if (op == SW_OP_NOT && dtype == SW_BOOL) {
    return loop_of<uint8_t>([](uint8_t x) { return x == 0; });
  }
  const Kernel signless = with_unsigned(sw_dtype_bits(dtype) / 8,
                                        [&]<class T>(T) { return signless_kernel<T>(op, mode); });
  if (signless != nullptr) return signless;
  return with_integer(dtype, [&]<class T>(T) { return sign_aware_kernel<T>(op, mode); });
}

Reducers integer_reducers(int64_t reduction, sw_dtype dtype) {
  if (reduction == SW_REDUCE_MAX || reduction == SW_REDUCE_MIN) {
    return with_integer(dtype, [&]<class T>(T) {
      if (reduction == SW_REDUCE_MAX) return reducers_of<T>([](T a, T b) { return a < b ? b : a; });
      return reducers_of<T>([](T a, T b) { return a < b ? a : b; });
    });
  }
  return with_unsigned(sw_dtype_bits(dtype) / 8, [&]<class T>(T) {
    using W = Wrapping<T>;
    if (reduction == SW_REDUCE_SUM) return reducers_of<T>([](W a, W b) -> T { return a + b; });
    return reducers_of<T>([](W a, W b) -> T { return a * b; });
  });
}

Kernel select_kernel(int64_t element_size) {
  return with_unsigned(element_size, []<class T>(T) -> Kernel { return widest<select_loop<T>>(); });
}

}  // namespace samewise::onednn
