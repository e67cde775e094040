// What gpu_library.py calls, to be another library on the simulated cards.
#include <cuda_runtime_api.h>
#include <samewise/types.h>

#include "simulator/simulator.hpp"

namespace simulator = samewise::cuda::simulator;

extern "C" {

SW_EXPORT int gpu_set_device(int card) { return cudaSetDevice(card); }
SW_EXPORT int gpu_synchronize(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
SW_EXPORT int64_t gpu_calls_of(const char* function) { return simulator::calls_of(function); }
SW_EXPORT size_t gpu_fault_count() { return simulator::faults().size(); }

SW_EXPORT cudaStream_t gpu_new_stream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

SW_EXPORT void* gpu_allocate(int card, size_t size, cudaStream_t stream) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, card};
  cudaMemPool_t pool = nullptr;
  void* address = nullptr;
  cudaMemPoolCreate(&pool, &properties);
  cudaMallocFromPoolAsync(&address, size, pool, stream);
  cudaStreamSynchronize(stream);
  return address;
}

SW_EXPORT int gpu_free(void* address, cudaStream_t stream) {
  return cudaFreeAsync(address, stream);
}

SW_EXPORT int gpu_copy(void* to, const void* from, size_t size, int kind, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, size, static_cast<cudaMemcpyKind>(kind), stream);
}

SW_EXPORT int gpu_follow(cudaStream_t later, cudaStream_t earlier) {
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  cudaEventRecord(event, earlier);
  cudaStreamWaitEvent(later, event, 0);
  return cudaEventDestroy(event);
}
}
