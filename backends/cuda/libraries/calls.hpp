// Calling the CUDA runtime, cuDNN and cuBLAS: their statuses, their objects, the current device.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn_graph.h>

#include <memory>
#include <new>
#include <samewise/sdk/host.hpp>

namespace samewise::cuda {

// Beyond this many, a selector clears its cache.
constexpr size_t max_cached_problems = 4096;

// These never say "out of memory": a library's failure to allocate often has another cause.
[[noreturn]] inline void call_failed(const char* call, const std::string& why) {
  throw sdk::Error(SW_BACKEND_ERROR, std::string(call) + " failed with " + why);
}

inline void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  call_failed(call, cudaGetErrorName(status) + (" (CUDA error " + std::to_string(status) + ")"));
}

inline void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  char detail[512] = "";
  cudnnGetLastErrorString(detail, sizeof detail);
  call_failed(call, cudnnGetErrorString(status) + std::string(*detail != 0 ? ": " : "") + detail);
}

// Calls the function, and throws an error that names it if it fails.
#define SW_CHECKED(function, ...) check(function(__VA_ARGS__), #function)

template <auto Destroy>
struct Destroyer {
  void operator()(auto* object) const { Destroy(object); }
};
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

// The current device belongs to the thread, so each entry sets it and puts the caller's back.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device) { check(enter(device), "cudaSetDevice"); }
  // For clean-up, which goes on whatever happens.
  DeviceGuard(int device, std::nothrow_t) { enter(device); }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard() {
    if (must_restore_) cudaSetDevice(previous_);
  }

 private:
  cudaError_t enter(int device) {
    must_restore_ = cudaGetDevice(&previous_) == cudaSuccess && previous_ != device;
    // Also when it is the same: a new thread has no context until this call.
    return cudaSetDevice(device);
  }

  int previous_ = 0;
  bool must_restore_ = false;
};

}  // namespace samewise::cuda
