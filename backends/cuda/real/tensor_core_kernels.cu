#include "real/entry.cuh"

const void* samewise::cuda::tensor_core_entry(Kernel which, int variant) {
  return TensorCoreKernels::entry<DeviceEntry>(which, variant);
}
