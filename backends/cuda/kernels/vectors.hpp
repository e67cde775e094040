// A few elements in a thread's registers, as f32. Every loop over them must be unrolled, or they
// would move to local memory.
#pragma once

#include <numbers>

#include "kernels/numbers.hpp"
#include "kernels/vector_arguments.hpp"

#ifdef __CUDA_ARCH__
#define SW_UNROLLED _Pragma("unroll")
#define SW_NOT_UNROLLED _Pragma("unroll 1")
#else
#define SW_UNROLLED
#define SW_NOT_UNROLLED
#endif

namespace samewise::cuda {

template <int Width>
struct Floats {
  float at[Width];
};
using Vector = Floats<vector_width>;

template <int Count, class Visit>
SW_KERNEL_CODE void unrolled(Visit visit) {
  SW_UNROLLED
  for (int i = 0; i < Count; ++i) visit(i);
}

template <int Width>
SW_KERNEL_CODE Floats<Width> filled(float x) {
  Floats<Width> all;
  unrolled<Width>([&](int i) { all.at[i] = x; });
  return all;
}

// What one instruction loads or stores.
struct alignas(16) Packet {
  uint32_t words[4];
};

// Zeros if it does not exist. nvcc would branch around the load, and so wait for each in turn.
SW_KERNEL_CODE Packet load_packet_if(bool exists, const uint16_t* base, int32_t offset) {
  Packet packet{};
#ifdef __CUDA_ARCH__
  asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.nc.v4.b32 {%0,%1,%2,%3}, [%4];}"
               : "+r"(packet.words[0]), "+r"(packet.words[1]), "+r"(packet.words[2]),
                 "+r"(packet.words[3])
               : "l"(base + offset), "r"(int{exists}));
#else
  if (exists) packet = *reinterpret_cast<const Packet*>(base + offset);
#endif
  return packet;
}

// The two 16-bit floats of a word.
SW_KERNEL_CODE float low_half(sw_dtype type, uint32_t word) {
  return type == SW_F16 ? half_to_float(word) : reinterpreted<float>(word << 16U);
}
SW_KERNEL_CODE float high_half(sw_dtype type, uint32_t word) {
  return type == SW_F16 ? half_to_float(word >> 16U) : reinterpreted<float>(word & 0xFFFF0000U);
}

SW_KERNEL_CODE uint32_t rounded_halves(sw_dtype type, float low, float high) {
  if (type == SW_BF16) return from_float(type, low) | from_float(type, high) << 16U;
  const __half2_raw both = __floats2half2_rn(low, high);
  return both.x | uint32_t{both.y} << 16U;
}

SW_KERNEL_CODE Vector widened(sw_dtype type, const Packet& packet) {
  Vector x;
  unrolled<4>([&](int i) {
    x.at[2 * i] = low_half(type, packet.words[i]);
    x.at[2 * i + 1] = high_half(type, packet.words[i]);
  });
  return x;
}

SW_KERNEL_CODE Packet narrowed(sw_dtype type, const Vector& x) {
  Packet packet;
  unrolled<4>([&](int i) { packet.words[i] = rounded_halves(type, x.at[2 * i], x.at[2 * i + 1]); });
  return packet;
}

// A vector must start at a multiple of 16 bytes. The type is tested once for all its elements.
template <int Width>
SW_KERNEL_CODE Floats<Width> load_floats(sw_dtype type, const char* base, int32_t offset) {
  if constexpr (Width == 1) {
    if (type == SW_F32) return {reinterpret_cast<const float*>(base)[offset]};
    return {low_half(type, reinterpret_cast<const uint16_t*>(base)[offset])};
  } else {
    if (type == SW_F32) {
      const auto* from = reinterpret_cast<const Packet*>(base + int64_t{offset} * 4);
      const Packet packets[] = {from[0], from[1]};
      Vector x;
      unrolled<Width>([&](int i) { x.at[i] = reinterpreted<float>(packets[i / 4].words[i % 4]); });
      return x;
    }
    const Packet packet = *reinterpret_cast<const Packet*>(base + int64_t{offset} * 2);
    return type == SW_F16 ? widened(SW_F16, packet) : widened(SW_BF16, packet);
  }
}

template <int Width>
SW_KERNEL_CODE void store_floats(sw_dtype type, char* base, int32_t offset,
                                 const Floats<Width>& x) {
  if constexpr (Width == 1) {
    store(type, base, offset, from_float(type, x.at[0]));
  } else if (type == SW_F32) {
    Packet packets[2];
    unrolled<Width>([&](int i) { packets[i / 4].words[i % 4] = reinterpreted<uint32_t>(x.at[i]); });
    unrolled<2>(
        [&](int i) { reinterpret_cast<Packet*>(base + int64_t{offset} * 4)[i] = packets[i]; });
  } else {
    *reinterpret_cast<Packet*>(base + int64_t{offset} * 2) =
        type == SW_F16 ? narrowed(SW_F16, x) : narrowed(SW_BF16, x);
  }
}

// e^x for a softmax, whose bound admits the rounding of x log2(e), and 0 for a subnormal result.
SW_KERNEL_CODE float quick_exp(float x) {
  float power = x * std::numbers::log2e_v<float>;
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
  return power;
#else
  power = std::exp2(power);
  return power < 0x1p-126F ? 0 : power;
#endif
}

SW_KERNEL_CODE int32_t offset_of(const Walk32& walk, uint32_t position) {
  int32_t offset = 0;
  int axis = 0;
  SW_NOT_UNROLLED
  for (; axis < walk.rank - 1; ++axis) {
    offset += static_cast<int32_t>(walk.sizes[axis].remainder(position)) * walk.strides[axis];
    position = walk.sizes[axis].quotient(position);
  }
  return offset + static_cast<int32_t>(position) * walk.strides[axis];
}

}  // namespace samewise::cuda
