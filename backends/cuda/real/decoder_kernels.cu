#include "real/entry.cuh"

const void* samewise::cuda::decoder_entry(Kernel which, int variant) {
  return DecoderKernels::entry<DeviceEntry>(which, variant);
}
