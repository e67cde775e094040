#include "base/literal.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/type.hpp"

namespace samewise::core {
namespace {

static_assert(std::endian::native == std::endian::little);

// A float format of at most 16 bits. The codes are of magnitudes, without the sign.
struct SmallFloat {
  int mantissa_bits;
  int min_exponent;
  uint64_t past_finite;  // Infinity, or NaN in a format that has none.
  uint64_t nan;
};

SmallFloat small_float(sw_dtype dtype) {
  switch (dtype) {
    case SW_F16: return {10, -14, 0x7C00, 0x7E00};
    case SW_BF16: return {7, -126, 0x7F80, 0x7FC0};
    case SW_F8E5M2: return {2, -14, 0x7C, 0x7E};
    default: return {3, -6, 0x7F, 0x7F};
  }
}

// For whole tensors, ldexp is most of the time.
double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52U);
}

uint64_t encode_magnitude(const SmallFloat& format, double magnitude) {
  if (std::isnan(magnitude)) return format.nan;
  if (std::isinf(magnitude)) return format.past_finite;
  const int exponent = std::max(std::ilogb(magnitude), format.min_exponent);
  // Codes count up through the binades, so a mantissa that rounds up carries by itself.
  const auto steps = static_cast<uint64_t>(
      std::nearbyint(magnitude * power_of_two(format.mantissa_bits - exponent)));
  const auto binade = static_cast<uint64_t>(exponent - format.min_exponent);
  return std::min((binade << format.mantissa_bits) + steps, format.past_finite);
}

double decode_magnitude(const SmallFloat& format, uint64_t code) {
  if (code >= format.past_finite) {
    const bool infinite = code == format.past_finite && code != format.nan;
    return infinite ? std::numeric_limits<double>::infinity()
                    : std::numeric_limits<double>::quiet_NaN();
  }
  const uint64_t binade = std::max<uint64_t>(code >> format.mantissa_bits, 1) - 1;
  return static_cast<double>(code - (binade << format.mantissa_bits)) *
         power_of_two(static_cast<int>(binade) + format.min_exponent - format.mantissa_bits);
}

uint64_t encode_integer(sw_dtype dtype, double number) {
  if (std::isnan(number)) return 0;
  const int value_bits = static_cast<int>(sw_dtype_bits(dtype)) - (is_signed(dtype) ? 1 : 0);
  const double limit = std::ldexp(1.0, value_bits);
  if (number >= limit) return ~uint64_t{0} >> (64 - value_bits);
  if (number >= 0) return static_cast<uint64_t>(number);
  return is_signed(dtype) ? static_cast<int64_t>(std::max(number, -limit)) : 0;
}

uint64_t encode_bits(sw_dtype dtype, double number) {
  if (dtype == SW_BOOL) return number != 0 ? 1 : 0;
  if (is_integer(dtype)) return encode_integer(dtype, number);
  if (dtype == SW_F64) return std::bit_cast<uint64_t>(number);
  if (dtype == SW_F32) return std::bit_cast<uint32_t>(static_cast<float>(number));
  const uint64_t sign = std::signbit(number) ? uint64_t{1} << (sw_dtype_bits(dtype) - 1) : 0;
  return sign | encode_magnitude(small_float(dtype), std::abs(number));
}

}  // namespace

void encode(sw_dtype dtype, double number, void* out_element) {
  const uint64_t bits = encode_bits(dtype, number);
  std::memcpy(out_element, &bits, element_size(dtype));
}

double decode(sw_dtype dtype, const void* element) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, element_size(dtype));
  if (dtype == SW_F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (dtype == SW_F64) return std::bit_cast<double>(bits);
  if (dtype == SW_BOOL) return bits != 0 ? 1 : 0;
  if (is_unsigned(dtype)) return static_cast<double>(bits);
  const uint64_t sign = uint64_t{1} << (sw_dtype_bits(dtype) - 1);
  if (is_signed(dtype)) return static_cast<double>(static_cast<int64_t>((bits ^ sign) - sign));
  const double magnitude = decode_magnitude(small_float(dtype), bits & ~sign);
  return (bits & sign) != 0 ? -magnitude : magnitude;
}

}  // namespace samewise::core
