// A kernel's entry point on a GPU.
#pragma once

#include "kernels/kernels.hpp"
#include "real/entries.hpp"

namespace samewise::cuda {

// The blocks that must fit a multiprocessor at once, which limits a thread's registers.
constexpr int resident_blocks(Kernel kernel, int variant) {
  if (kernel == Kernel::attention) return variant < 2 ? 3 : 2;
  if (kernel == Kernel::rows) return variant / float_type_count % 2 == 0 ? 6 : 3;
  if (kernel == Kernel::token_attention || kernel == Kernel::tiled_attention) return 2;
  return kernel >= Kernel::vector_chain ? 4 : 2;
}

// __grid_constant__ lets a thread index the arguments where they are, without a copy of its own.
template <class Arguments, int Variant>
__global__ void __launch_bounds__(block_size(Arguments::kernel),
                                  resident_blocks(Arguments::kernel, Variant))
    kernel(const __grid_constant__ Arguments arguments) {
  run_thread<Variant>(arguments, int64_t{blockIdx.x} * blockDim.x + threadIdx.x,
                      int64_t{gridDim.x} * blockDim.x);
}

template <class Arguments, int Variant>
struct DeviceEntry {
  static const void* address() {
    return reinterpret_cast<const void*>(&kernel<Arguments, Variant>);
  }
};

}  // namespace samewise::cuda
