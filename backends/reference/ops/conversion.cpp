// Casts and quantisation. The last step of each is the store, whose rules are in elements.hpp.
#include "elementwise.hpp"
#include "scalars.hpp"

namespace samewise::reference {
namespace {

template <class Number>
void cast_within(const Call& call, Number low, Number high) {
  if (call.integer("overflow") != SW_OVERFLOW_SATURATE) {
    return map<Number>(call, [](Number x) { return x; });
  }
  map<Number>(call, [=](Number x) { return minimum(maximum(x, low), high); });
}

void cast(const Call& call) {
  const sw_dtype from = call.in().dtype;
  const sw_dtype to = call.out().dtype;
  if (to == SW_BOOL) return map_exactly(call, [](auto x) { return x != 0; });
  if (is_integer(to)) {
    if (is_integer(from)) return cast_within(call, lowest_integer(to), highest_integer(to));
    const int64_t rounding = call.integer("rounding");
    return map<double>(call, [=](double x) { return round_to_whole(x, rounding); });
  }
  const double largest = largest_float(to);
  if (from == SW_I64 || from == SW_U64) return cast_within<long double>(call, -largest, largest);
  cast_within(call, -largest, largest);
}

sw_dtype at_least_f32(sw_dtype dtype) { return dtype == SW_F64 ? SW_F64 : SW_F32; }

void quantize(const Call& call) {
  const sw_dtype dtype = call.in().dtype;
  if (is_integer(call.out().dtype)) {
    const int64_t rounding = call.integer("rounding");
    return map<double>(call, [=](double x, double scale, double zero_point) {
      const double steps = round_to_whole(rounded_to(dtype, x / scale), rounding);
      return std::isnan(steps) ? zero_point : steps + zero_point;
    });
  }
  const double largest = largest_float(call.out().dtype);
  map<double>(call, [=](double x, double scale, double zero_point) {
    const double sum = rounded_to(at_least_f32(dtype), rounded_to(dtype, x / scale) + zero_point);
    return minimum(maximum(sum, -largest), largest);
  });
}

void dequantize(const Call& call) {
  const sw_dtype working = at_least_f32(call.out().dtype);
  map<double>(call, [=](double q, double scale, double zero_point) {
    return rounded_to(working, rounded_to(working, q - zero_point) * scale);
  });
}

}  // namespace

Kernels conversion_kernels() {
  return {{SW_OP_CAST, cast}, {SW_OP_QUANTIZE, quantize}, {SW_OP_DEQUANTIZE, dequantize}};
}

}  // namespace samewise::reference
