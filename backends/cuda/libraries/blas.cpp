#include "libraries/blas.hpp"

#include "libraries/blas_types.hpp"

namespace samewise::cuda {
namespace {

struct Factor {
  const Matrices& matrices;
  const char* address;
  int outer_size;  // The one that is not summed over.
};

}  // namespace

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
  const cudaDataType type = blas_type(call.dtype);
  SW_CHECKED(cublasGemmStridedBatchedEx, handle_.get(), blas_operation(left.matrices),
             blas_operation(right.matrices), left.outer_size, right.outer_size, call.k,
             blas_scalar(call.dtype, 1), left.address, type, left.matrices.leading,
             left.matrices.step, right.address, type, right.matrices.leading, right.matrices.step,
             blas_scalar(call.dtype, 0), operands[2], blas_type(call.result_type), left.outer_size,
             int64_t{call.m} * call.n, call.batch, compute_type(call), CUBLAS_GEMM_DEFAULT);
}

}  // namespace samewise::cuda
