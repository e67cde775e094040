// Matrix products through cuBLAS.
#pragma once

#include "libraries/calls.hpp"
#include "plan/plan.hpp"

struct cublasContext;

namespace samewise::cuda {

// A handle that is tied to one stream of the current device.
class Blas {
 public:
  Blas(cudaStream_t stream, void* workspace, size_t workspace_size);
  void multiply(const GemmCall& call, char* const* operands) const;

  static int major_version();

 private:
  std::unique_ptr<cublasContext, void (*)(cublasContext*)> handle_;
};

}  // namespace samewise::cuda
