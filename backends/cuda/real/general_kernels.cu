#include "real/entry.cuh"

const void* samewise::cuda::general_entry(Kernel which, int variant) {
  return GeneralKernels::entry<DeviceEntry>(which, variant);
}
