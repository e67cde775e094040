// The kernels' entry points on a GPU. This compiles, but has never run on one.
#include "kernels/kernels.hpp"
#include "platform.hpp"

namespace samewise::cuda {

// __grid_constant__ lets a thread index the arguments where they are, without a copy of its own.
template <class Arguments>
__global__ void __launch_bounds__(threads_per_block)
    kernel(const __grid_constant__ Arguments arguments) {
  run_thread(arguments, int64_t{blockIdx.x} * blockDim.x + threadIdx.x,
             int64_t{gridDim.x} * blockDim.x);
}

template <class Arguments>
struct DeviceEntry {
  static const void* address() { return reinterpret_cast<const void*>(&kernel<Arguments>); }
};

const void* platform::kernel_entry(Kernel which) { return entry_of<DeviceEntry>(which); }

}  // namespace samewise::cuda
