#include "elements.hpp"

#include <stdexcept>

#include "minifloat.hpp"

namespace samewise::reference {
namespace {

template <class Visitor>
void with_element_type(sw_dtype dtype, const Visitor& visit) {
  switch (dtype) {
    case SW_BOOL: return visit(bool{});
    case SW_I8: return visit(int8_t{});
    case SW_I16: return visit(int16_t{});
    case SW_I32: return visit(int32_t{});
    case SW_I64: return visit(int64_t{});
    case SW_U8: return visit(uint8_t{});
    case SW_U16: return visit(uint16_t{});
    case SW_U32: return visit(uint32_t{});
    case SW_U64: return visit(uint64_t{});
    case SW_F8E4M3FN: return visit(F8e4m3fn(0));
    case SW_F8E5M2: return visit(F8e5m2(0));
    case SW_F16: return visit(F16(0));
    case SW_BF16: return visit(Bf16(0));
    case SW_F32: return visit(float{});
    case SW_F64: return visit(double{});
    default: throw std::logic_error("an element type that is not of op set 1");
  }
}

// An inexact result gets an odd last bit, so that it cannot pass for a tie when it is rounded
// again, to a narrower type.
double round_to_odd(long double x) {
  const auto nearest = static_cast<double>(x);
  if (nearest == x || !std::isfinite(nearest)) return nearest;
  const uint64_t away = std::abs(nearest) > std::abs(x) ? 1 : 0;
  return std::bit_cast<double>((std::bit_cast<uint64_t>(nearest) - away) | 1);
}
double round_to_odd(double x) { return x; }

template <class T, class Number>
T narrowed(Number x) {
  if constexpr (std::is_class_v<T>) {
    return T(round_to_odd(x));
  } else if constexpr (std::is_same_v<T, bool>) {
    return x != 0;
  } else if constexpr (std::is_integral_v<T> && std::is_floating_point_v<Number>) {
    using Limits = std::numeric_limits<T>;
    if (x <= static_cast<Number>(Limits::min())) return Limits::min();
    if (x >= static_cast<Number>(Limits::max())) return Limits::max();
    return std::isnan(x) ? 0 : static_cast<T>(x);
  } else {
    return static_cast<T>(x);
  }
}

template <class T, class Number>
Number load_element(const void* data, int64_t index) {
  if constexpr (std::is_class_v<T>) {
    return static_cast<double>(static_cast<const T*>(data)[index]);
  } else if constexpr (std::is_same_v<T, bool>) {
    // A byte from outside may hold more than 1, and reading that as a bool is undefined.
    return static_cast<const uint8_t*>(data)[index] != 0 ? 1 : 0;
  } else {
    return static_cast<Number>(static_cast<const T*>(data)[index]);
  }
}

template <class T, class Number>
void store_element(void* data, int64_t index, Number value) {
  static_cast<T*>(data)[index] = narrowed<T>(value);
}

template <class T, class Number>
void load_elements(const void* data, int64_t first, int64_t count, Number* out) {
  for (int64_t i = 0; i < count; ++i) out[i] = load_element<T, Number>(data, first + i);
}

template <class T, class Number>
void store_elements(void* data, int64_t first, int64_t count, const Number* values) {
  for (int64_t i = 0; i < count; ++i) store_element<T>(data, first + i, values[i]);
}

}  // namespace

template <class Number>
Elements<Number>::Elements(const sw_view& view) : data_(sw_view_origin(&view)) {
  with_element_type(view.dtype, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<Number> || std::is_integral_v<T>) {
      codec_ = {load_element<T, Number>, store_element<T, Number>, load_elements<T, Number>,
                store_elements<T, Number>};
    } else {
      throw std::logic_error("a float was read as an integer");
    }
  });
}

template class Elements<double>;
template class Elements<long double>;
template class Elements<Integer>;

Integer lowest_integer(sw_dtype dtype) {
  return is_signed_integer(dtype) ? -highest_integer(dtype) - 1 : 0;
}

Integer highest_integer(sw_dtype dtype) {
  if (dtype == SW_BOOL) return 1;
  return (Integer{1} << (sw_dtype_bits(dtype) - (is_signed_integer(dtype) ? 1 : 0))) - 1;
}

double largest_float(sw_dtype dtype) {
  double largest = 0;
  with_element_type(dtype, [&]<class T>(T) {
    if constexpr (std::is_class_v<T>) largest = T::largest();
    if constexpr (std::is_floating_point_v<T>) largest = std::numeric_limits<T>::max();
  });
  return largest;
}

double rounded_to(sw_dtype dtype, double x) {
  with_element_type(dtype, [&]<class T>(T) { x = static_cast<double>(narrowed<T>(x)); });
  return x;
}

}  // namespace samewise::reference
