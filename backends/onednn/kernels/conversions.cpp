// The steps of casts. oneDNN's reorder neither saturates nor keeps subnormals as they must be.
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/scalar_loop.hpp"

namespace samewise::onednn {
namespace {

// A float whose range lies inside that of f32's normal numbers.
template <class Bits, int Mantissa, bool HasInfinity>
struct SmallFloat {
  static constexpr int sign_shift = sizeof(Bits) * 8 - 1;
  static constexpr int dropped = 23 - Mantissa;
  static constexpr uint32_t bias = (1U << (sign_shift - Mantissa - 1)) - 1;
  static constexpr uint32_t rebias = (127 - bias) << 23;
  static constexpr uint32_t nan = (1U << sign_shift) - 1;
  static constexpr uint32_t overflow = HasInfinity ? nan >> Mantissa << Mantissa : nan;
  // The f32 whose spacing is that of this type's subnormals.
  static constexpr float anchor = std::bit_cast<float>(rebias + ((dropped + 1U) << 23));

  static float widen(Bits bits) {
    const uint32_t magnitude = bits & nan;
    float value = std::bit_cast<float>((magnitude << dropped) + rebias);
    if (magnitude >> Mantissa == 0) {
      value = std::bit_cast<float>(std::bit_cast<uint32_t>(anchor) + magnitude) - anchor;
    }
    if (magnitude >= overflow) {
      value = HasInfinity && magnitude == overflow ? INFINITY : NAN;
    }
    return bits >> sign_shift != 0 ? -value : value;
  }

  static Bits narrow(float value) {
    const uint32_t bits = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = bits & 0x7FFFFFFFU;
    uint32_t result = nan;
    if (magnitude < rebias + (1U << 23)) {
      result = std::bit_cast<uint32_t>(std::abs(value) + anchor) - std::bit_cast<uint32_t>(anchor);
    } else if (!std::isnan(value)) {
      const uint32_t half = (1U << (dropped - 1)) - 1 + (magnitude >> dropped & 1);
      result = std::min((magnitude - rebias + half) >> dropped, overflow);
    }
    return static_cast<Bits>(result | bits >> 31 << sign_shift);
  }

  static Kernel kernel(bool widens) {
    if (widens) return loop_of<Bits, float>([](Bits x) { return widen(x); });
    return loop_of<float, Bits>([](float x) { return narrow(x); });
  }
};

Kernel float_conversion(sw_dtype from, sw_dtype to) {
  if (const Kernel vectorised = vector_kernels().conversion(from, to)) return vectorised;
  const bool widens = to == SW_F32;
  switch (widens ? from : to) {
    case SW_F16: return SmallFloat<uint16_t, 10, true>::kernel(widens);
    case SW_F8E5M2: return SmallFloat<uint8_t, 2, true>::kernel(widens);
    case SW_F8E4M3FN: return SmallFloat<uint8_t, 3, false>::kernel(widens);
    case SW_F64:
      if (widens) return loop_of<double, float>([](double x) { return x; });
      return loop_of<float, double>([](float x) { return x; });
  }
  no_kernel();
}

template <class From, class To>
Kernel saturation() {
  return loop_of<From, To>([](From x) -> To {
    using Limits = std::numeric_limits<To>;
    // The largest integer may round up to a power of two, which is then out of range too.
    constexpr auto high = static_cast<From>(Limits::max());
    constexpr auto low = static_cast<From>(Limits::min());
    // Without a branch, so that the loop is vectorised. NaN becomes zero.
    const From inside = x <= low ? low : x < high ? x : From{0};
    const auto whole = static_cast<std::conditional_t<sizeof(To) < 4, int32_t, To>>(inside);
    return x >= high ? Limits::max() : static_cast<To>(whole);
  });
}

template <class From>
Kernel integer_conversion(sw_dtype to) {
  const auto same = [](From x) { return x; };
  if (to == SW_F32) return loop_of<From, float>(same);
  if (to == SW_F64) return loop_of<From, double>(same);
  return with_unsigned(sw_dtype_bits(to) / 8,
                       [&]<class To>(To) { return loop_of<From, To>(same); });
}

template <class T>
double odd_double(T x) {
  const auto nearest = static_cast<double>(x);
  if (std::abs(nearest) < 0x1p53) return nearest;
  constexpr T low = 0x7FF;
  return static_cast<double>((x & ~low) | ((x & low) != 0 ? low + 1 : 0));
}

float odd_float(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || std::isnan(x)) return nearest;
  const uint32_t overshoot = std::abs(nearest) > std::abs(x) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - overshoot) | 1U);
}

}  // namespace

Kernel conversion_kernel(sw_dtype from, sw_dtype to) {
  if (from == SW_I32 && to == SW_F32) return vector_kernels().conversion(from, to);
  if (!is_float(from)) {
    return with_integer(from, [&]<class From>(From) { return integer_conversion<From>(to); });
  }
  if (is_float(to)) return float_conversion(from, to);
  return with_integer(to, [&]<class To>(To) {
    return from == SW_F32 ? saturation<float, To>() : saturation<double, To>();
  });
}

Kernel round_to_odd_kernel(sw_dtype from) {
  if (from == SW_I64) return loop_of<int64_t, double>([](int64_t x) { return odd_double(x); });
  if (from == SW_U64) return loop_of<uint64_t, double>([](uint64_t x) { return odd_double(x); });
  return loop_of<double, float>([](double x) { return odd_float(x); });
}

}  // namespace samewise::onednn
