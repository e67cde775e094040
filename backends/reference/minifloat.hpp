// The 16-bit and 8-bit floats, as bits that convert to and from double.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace samewise::reference {

// Without infinities, the top exponent holds ordinary numbers, and only all ones is NaN.
template <class Bits, int MantissaBits, bool HasInfinity>
class Minifloat {
 public:
  // Rounds half to even. Overflow gives infinity, or NaN in a format that has none.
  explicit Minifloat(double x)
      : bits_(static_cast<Bits>(encode(std::abs(x)) | (std::signbit(x) ? sign_bit : 0))) {}

  explicit operator double() const {
    return std::copysign(decode(bits_ & all_ones), (bits_ & sign_bit) != 0 ? -1.0 : 1.0);
  }

  static double largest() { return decode(overflow - 1); }

 private:
  static constexpr int exponent_bits = 8 * sizeof(Bits) - 1 - MantissaBits;
  static constexpr int bias = (1 << (exponent_bits - 1)) - 1;
  static constexpr uint64_t sign_bit = uint64_t{1} << (exponent_bits + MantissaBits);
  static constexpr uint64_t all_ones = sign_bit - 1;
  static constexpr uint64_t first_normal = uint64_t{1} << MantissaBits;
  static constexpr uint64_t overflow = HasInfinity ? sign_bit - first_normal : all_ones;
  static constexpr double spacing_at_zero =
      std::bit_cast<double>(uint64_t{1024 - bias - MantissaBits} << 52);

  // A normal number's bits are a double's, less the low ones and with another bias.
  static constexpr int dropped = 52 - MantissaBits;
  static constexpr uint64_t rebias = uint64_t{1023 - bias} << MantissaBits;

  static uint64_t encode(double magnitude) {
    if (std::isnan(magnitude)) return all_ones;
    if (magnitude < spacing_at_zero * first_normal) {
      return static_cast<uint32_t>(std::rint(magnitude / spacing_at_zero));
    }
    const auto wide = std::bit_cast<uint64_t>(magnitude);
    const uint64_t below_half = (uint64_t{1} << (dropped - 1)) - 1;
    const uint64_t is_odd = (wide >> dropped) & 1;
    return std::min(((wide + below_half + is_odd) >> dropped) - rebias, overflow);
  }

  static double decode(uint64_t code) {
    if (code < first_normal) return static_cast<uint32_t>(code) * spacing_at_zero;
    if (code < overflow) return std::bit_cast<double>((code + rebias) << dropped);
    return HasInfinity && code == overflow ? std::numeric_limits<double>::infinity()
                                           : std::numeric_limits<double>::quiet_NaN();
  }

  Bits bits_;
};

using F16 = Minifloat<uint16_t, 10, true>;
using Bf16 = Minifloat<uint16_t, 7, true>;
using F8e5m2 = Minifloat<uint8_t, 2, true>;
using F8e4m3fn = Minifloat<uint8_t, 3, false>;

}  // namespace samewise::reference
