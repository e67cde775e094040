// Elements of every type: loading, storing, converting and combining them.
#pragma once

#include <cuda_fp16.h>

#include <cmath>
#include <cstring>

#include "kernels/arguments.hpp"

namespace samewise::cuda {

template <class To, class From>
SW_KERNEL_CODE To reinterpreted(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

SW_KERNEL_CODE Word word_of(double x) { return reinterpreted<Word>(x); }
SW_KERNEL_CODE double double_of(Word x) { return reinterpreted<double>(x); }
SW_KERNEL_CODE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
SW_KERNEL_CODE int64_t clamped(int64_t x, int64_t last) { return x < 0 ? 0 : lesser(x, last); }

// Gives position % size, and leaves position / size. A GPU divides 32 bits much faster than 64.
SW_KERNEL_CODE int64_t peel(int64_t& position, int64_t size) {
  const int64_t whole = position;
  position = ((whole | size) >> 32) == 0
                 ? static_cast<uint32_t>(whole) / static_cast<uint32_t>(size)
                 : whole / size;
  return whole - position * size;
}

SW_KERNEL_CODE int64_t offset_of(const Walk& walk, int64_t position) {
  int64_t offset = 0;
  for (int64_t axis = walk.rank - 1; axis > 0; --axis) {
    offset += peel(position, walk.sizes[axis]) * walk.strides[axis];
  }
  return offset + position * walk.strides[0];
}

SW_KERNEL_CODE Word load(sw_dtype type, const char* base, int64_t index) {
  switch (bits_of(type)) {
    case 8: return reinterpret_cast<const uint8_t*>(base)[index];
    case 16: return reinterpret_cast<const uint16_t*>(base)[index];
    case 32: return reinterpret_cast<const uint32_t*>(base)[index];
    default: return reinterpret_cast<const uint64_t*>(base)[index];
  }
}

SW_KERNEL_CODE void store(sw_dtype type, char* base, int64_t index, Word x) {
  switch (bits_of(type)) {
    case 8: reinterpret_cast<uint8_t*>(base)[index] = static_cast<uint8_t>(x); break;
    case 16: reinterpret_cast<uint16_t*>(base)[index] = static_cast<uint16_t>(x); break;
    case 32: reinterpret_cast<uint32_t*>(base)[index] = static_cast<uint32_t>(x); break;
    default: reinterpret_cast<uint64_t*>(base)[index] = x;
  }
}

SW_KERNEL_CODE Word all_ones(sw_dtype type) { return ~Word{0} >> (64 - bits_of(type)); }

// An integer's value in 64 bits, whatever lies above its own.
SW_KERNEL_CODE Word extended(sw_dtype type, Word x) {
  const int spare = 64 - bits_of(type);
  return is_signed(type) ? static_cast<Word>(static_cast<int64_t>(x << spare) >> spare)
                         : x & all_ones(type);
}

SW_KERNEL_CODE Word highest_integer(sw_dtype type) {
  return type == SW_BOOL ? 1 : all_ones(type) >> (is_signed(type) ? 1 : 0);
}
SW_KERNEL_CODE Word lowest_integer(sw_dtype type) {
  return is_signed(type) ? ~highest_integer(type) : 0;
}

SW_KERNEL_CODE float half_to_float(Word x) {
  __half_raw raw;
  raw.x = static_cast<uint16_t>(x);
  return __half2float(raw);
}

// For any float but f64.
SW_KERNEL_CODE float to_float(sw_dtype type, Word x) {
  if (type == SW_F32) return reinterpreted<float>(static_cast<uint32_t>(x));
  if (type == SW_BF16) return reinterpreted<float>(static_cast<uint32_t>(x << 16U));
  if (type == SW_F16) return half_to_float(x);
  if (type == SW_F8E5M2) return half_to_float(x << 8U);
  // The fields of f8e4m3fn fit into those of f16, whose bias is larger by 8.
  if ((x & 0x7FU) == 0x7FU) return NAN;
  return half_to_float((x & 0x80U) << 8U | (x & 0x7FU) << 7U) * 256;
}

SW_KERNEL_CODE double to_double(sw_dtype type, Word x) {
  return type == SW_F64 ? double_of(x) : to_float(type, x);
}

// For f32, f16 and bf16.
SW_KERNEL_CODE Word from_float(sw_dtype type, float x) {
  const auto bits = reinterpreted<uint32_t>(x);
  if (type == SW_F32) return bits;
  if (type == SW_F16) return static_cast<__half_raw>(__float2half_rn(x)).x;
  // A NaN keeps its upper bits, so a copy through f32 changes nothing; but it must stay a NaN.
  if (x != x) return bits >> 16U | ((bits & 0x7F0000U) == 0 ? 0x40U : 0);
  return (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
}

// The bits of the largest finite value. One more is infinity, or NaN in f8e4m3fn.
SW_KERNEL_CODE Word highest_float(sw_dtype type) {
  switch (type) {
    case SW_F64: return 0x7FEFFFFFFFFFFFFFU;
    case SW_F32: return 0x7F7FFFFFU;
    case SW_BF16: return 0x7F7FU;
    case SW_F16: return 0x7BFFU;
    case SW_F8E5M2: return 0x7BU;
    default: return 0x7EU;
  }
}

// One rounding to a float of 8 or 16 bits.
SW_KERNEL_CALL Word to_small_float(sw_dtype type, double x) {
  if (x != x) return all_ones(type) >> 1U;
  const int mantissa = type == SW_F16 ? 10 : type == SW_BF16 ? 7 : type == SW_F8E5M2 ? 2 : 3;
  const int bias = (1 << (bits_of(type) - mantissa - 2)) - 1;
  const Word sign = word_of(x) >> 63U << (bits_of(type) - 1);
  const Word overflow = highest_float(type) + 1;
  int exponent = static_cast<int>((word_of(x) >> 52U) & 0x7FFU) - 1023;
  if (exponent > bias + 1) return sign | overflow;
  if (exponent < 1 - bias) exponent = 1 - bias;
  const double scale = double_of(static_cast<Word>(1023 + mantissa - exponent) << 52U);
  // The count of steps includes the hidden bit, which carries into the exponent's field.
  const auto steps = static_cast<Word>(std::rint(std::fabs(x) * scale));
  const Word code = (static_cast<Word>(exponent + bias - 1) << mantissa) + steps;
  return sign | (code < overflow ? code : overflow);
}

SW_KERNEL_CODE Word from_double(sw_dtype type, double x) {
  if (type == SW_F64) return word_of(x);
  return type == SW_F32 ? from_float(type, static_cast<float>(x)) : to_small_float(type, x);
}

// An element in its wide type, and back.
SW_KERNEL_CODE Word load_wide(sw_dtype type, const char* base, int64_t index) {
  const Word x = load(type, base, index);
  return is_float(type) ? word_of(to_double(type, x)) : extended(type, x);
}
SW_KERNEL_CODE void store_wide(sw_dtype type, char* base, int64_t index, Word x) {
  store(type, base, index, is_float(type) ? from_double(type, double_of(x)) : x);
}

// These take wide values of `type`.
SW_KERNEL_CODE bool is_nan(sw_dtype type, Word x) {
  const double real = double_of(x);
  return is_float(type) && real != real;
}

SW_KERNEL_CODE bool is_less(sw_dtype type, Word a, Word b) {
  if (is_float(type)) return double_of(a) < double_of(b);
  return is_signed(type) ? static_cast<int64_t>(a) < static_cast<int64_t>(b) : a < b;
}

SW_KERNEL_CODE Word identity(int reduction, sw_dtype type) {
  const bool real = is_float(type);
  switch (reduction) {
    case SW_REDUCE_SUM: return 0;
    case SW_REDUCE_PRODUCT: return real ? word_of(1) : 1;
    case SW_REDUCE_MAX: return real ? word_of(-HUGE_VAL) : lowest_integer(type);
    default: return real ? word_of(HUGE_VAL) : highest_integer(type);
  }
}

SW_KERNEL_CODE Word combine(int reduction, sw_dtype type, Word a, Word b) {
  const bool real = is_float(type);
  switch (reduction) {
    case SW_REDUCE_SUM: return real ? word_of(double_of(a) + double_of(b)) : a + b;
    case SW_REDUCE_PRODUCT: return real ? word_of(double_of(a) * double_of(b)) : a * b;
    case SW_REDUCE_MAX: return is_less(type, a, b) || is_nan(type, b) ? b : a;
    default: return is_less(type, b, a) || is_nan(type, b) ? b : a;
  }
}

}  // namespace samewise::cuda
