// All that lets threads work together. On a GPU these are single instructions. The simulator
// defines them too, and runs a block's threads as fibers.
#pragma once

#include "kernels/vectors.hpp"

namespace samewise::cuda {

// A lane's share of the three matrices of PTX's mma.sync, for a result of 16 rows and 8 columns.
using LeftTile = uint32_t[4];
using RightTile = uint32_t[2];
using SumTile = float[4];

#ifdef __CUDACC__
#define SW_COOPERATIVE_CODE __device__ __forceinline__

// The x of the lane whose number differs in those bits. The whole warp must call it.
SW_COOPERATIVE_CODE float shuffle_xor(float x, int bits) { return __shfl_xor_sync(~0U, x, bits); }

SW_COOPERATIVE_CODE void block_barrier() { __syncthreads(); }

// The block's memory, which all its threads can read. A kernel asks for one size only.
template <int Count>
SW_COOPERATIVE_CODE float* shared_floats() {
  __shared__ Packet packets[Count / 4];
  return reinterpret_cast<float*>(packets);
}

#define SW_MMA(shape_and_types)                                                                    \
  asm("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                 \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

// sums += a b, over 16 terms of f16 or bf16, or 8 of f32 that are cut to TF32. The whole warp must
// call it, on a card of compute capability 8.0 or later.
SW_COOPERATIVE_CODE void multiply_tiles(sw_dtype type, SumTile& sums, const LeftTile& a,
                                        const RightTile& b) {
  if (type == SW_F16) SW_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  if (type == SW_BF16) SW_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  if (type == SW_F32) SW_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
}
#else
#define SW_COOPERATIVE_CODE inline

float shuffle_xor(float x, int bits);
void block_barrier();
float* shared_memory(int floats);
template <int Count>
float* shared_floats() {
  return shared_memory(Count);
}
void multiply_tiles(sw_dtype type, SumTile& sums, const LeftTile& a, const RightTile& b);
#endif

// The sum over a team of 2^lane_bits neighbouring lanes, for each of them.
template <int Width>
SW_COOPERATIVE_CODE Floats<Width> team_sums(Floats<Width> x, uint32_t lane_bits) {
  SW_NOT_UNROLLED
  for (uint32_t bit = 0; bit < lane_bits; ++bit) {
    unrolled<Width>([&](int i) { x.at[i] += shuffle_xor(x.at[i], 1 << bit); });
  }
  return x;
}

}  // namespace samewise::cuda
