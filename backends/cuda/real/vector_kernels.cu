#include "real/entry.cuh"

const void* samewise::cuda::vector_entry(Kernel which, int variant) {
  return VectorKernels::entry<DeviceEntry>(which, variant);
}
