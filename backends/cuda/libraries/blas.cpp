#include "libraries/blas.hpp"

#include <cublas_v2.h>

namespace samewise::cuda {
namespace {

cudaDataType blas_type(sw_dtype dtype) {
  switch (dtype) {
    case SW_F16: return CUDA_R_16F;
    case SW_BF16: return CUDA_R_16BF;
    case SW_F32: return CUDA_R_32F;
    default: return CUDA_R_64F;
  }
}

// No environment variable can make a pedantic type use TF32 or emulation.
cublasComputeType_t compute_type(const GemmCall& call) {
  if (call.dtype == SW_F64) return CUBLAS_COMPUTE_64F_PEDANTIC;
  if (call.dtype != SW_F32) return CUBLAS_COMPUTE_32F;
  if ((call.allow & SW_ALLOW_BF16) != 0) return CUBLAS_COMPUTE_32F_FAST_16BF;
  if ((call.allow & SW_ALLOW_TF32) != 0) return CUBLAS_COMPUTE_32F_FAST_TF32;
  return CUBLAS_COMPUTE_32F_PEDANTIC;
}

struct Factor {
  const Matrices& matrices;
  const char* address;
  int outer_size;  // The one that is not summed over.

  cublasOperation_t operation() const {
    return matrices.is_column_major ? CUBLAS_OP_T : CUBLAS_OP_N;
  }
};

}  // namespace

static void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) call_failed(call, cublasGetStatusName(status));
}

int Blas::major_version() { return CUBLAS_VER_MAJOR; }

Blas::Blas(cudaStream_t stream, void* workspace, size_t workspace_size)
    : handle_(nullptr, [](cublasHandle_t handle) { cublasDestroy(handle); }) {
  cublasHandle_t handle = nullptr;
  SW_CHECKED(cublasCreate, &handle);
  handle_.reset(handle);
  // Setting the stream resets the workspace, so it comes first.
  SW_CHECKED(cublasSetStream, handle, stream);
  SW_CHECKED(cublasSetWorkspace, handle, workspace, workspace_size);
  SW_CHECKED(cublasSetMathMode, handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}

void Blas::multiply(const GemmCall& call, char* const* operands) const {
  const Factor a{call.a, operands[0], call.m};
  const Factor b{call.b, operands[1], call.n};
  // cuBLAS is column-major, so it sees each row-major matrix transposed: (a b)^T = b^T a^T.
  const auto [left, right] = std::pair(b, a);
  const float floats[] = {0, 1};
  const double doubles[] = {0, 1};
  const auto scalar = [&](int x) {
    return call.dtype == SW_F64 ? static_cast<const void*>(doubles + x) : floats + x;
  };
  const cudaDataType type = blas_type(call.dtype);
  SW_CHECKED(cublasGemmStridedBatchedEx, handle_.get(), left.operation(), right.operation(),
             left.outer_size, right.outer_size, call.k, scalar(1), left.address, type,
             left.matrices.leading, left.matrices.step, right.address, type, right.matrices.leading,
             right.matrices.step, scalar(0), operands[2], blas_type(call.result_type),
             left.outer_size, int64_t{call.m} * call.n, call.batch, compute_type(call),
             CUBLAS_GEMM_DEFAULT);
}

}  // namespace samewise::cuda
