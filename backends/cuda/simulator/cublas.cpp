// The cuBLAS functions that the backend calls.
#include <cublas_v2.h>

#include "simulator/arithmetic.hpp"

using namespace samewise::cuda::simulator;

struct cublasContext : Object {
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_size = 0;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
};

namespace {

template <class Body>
cublasStatus_t cublas_call(const char* function, const Body& body) {
  return simulate(function, CUBLAS_STATUS_ALLOC_FAILED, body);
}

Precision precision_of(cudaDataType type) {
  switch (type) {
    case CUDA_R_16F: return Precision::f16;
    case CUDA_R_16BF: return Precision::bf16;
    case CUDA_R_32F: return Precision::f32;
    case CUDA_R_64F: return Precision::f64;
    default: throw Fault{"the type is not simulated"};
  }
}

// Column-major matrices, as [batch, rows, columns] after the operation.
Array matrices(const void* address, cudaDataType type, cublasOperation_t operation, int batch,
               int rows, int columns, int leading, int64_t step) {
  const bool transposes = operation != CUBLAS_OP_N;
  require(leading >= (transposes ? columns : rows), "a leading dimension is too small");
  return {const_cast<void*>(address),
          precision_of(type),
          {batch, rows, columns},
          {step, transposes ? leading : 1, transposes ? 1 : leading}};
}

Liberties liberties_of(cublasComputeType_t compute, cublasMath_t mode, Precision factors,
                       Precision result) {
  require((compute == CUBLAS_COMPUTE_64F_PEDANTIC) == (factors == Precision::f64),
          "the compute type does not fit the operands");
  require(result == factors || (result == Precision::f32 && factors != Precision::f64),
          "the result's type does not fit the operands");
  Liberties liberties{factors == Precision::f64 ? Precision::f64 : Precision::f32};
  if ((mode & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == 0) {
    liberties.partial_sums = result;
  }
  switch (compute) {
    case CUBLAS_COMPUTE_64F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_PEDANTIC: break;
    // The environment can turn TF32 on for the plain type.
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      if (factors == Precision::f32) liberties.inputs = Precision::tf32;
      break;
    case CUBLAS_COMPUTE_32F_FAST_16BF: liberties.inputs = Precision::bf16; break;
    default: throw Fault{"the compute type is not simulated"};
  }
  return liberties;
}

}  // namespace

const char* cublasGetStatusName(cublasStatus_t) { return "CUBLAS_STATUS_ALLOC_FAILED"; }

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return cublas_call(__func__, [&] { *handle = new cublasContext; });
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return simulate_always(__func__, CUBLAS_STATUS_ALLOC_FAILED, [&] { delete handle; });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return cublas_call(__func__, [&] {
    handle->stream = stream;
    handle->workspace = nullptr;
  });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t size) {
  return cublas_call(__func__, [&] {
    require(reinterpret_cast<uintptr_t>(workspace) % 256 == 0, "the workspace is not aligned");
    handle->workspace = workspace;
    handle->workspace_size = size;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return cublas_call(__func__, [&] { handle->mode = mode; });
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
    const void* alpha, const void* a, cudaDataType a_type, int lda, long long a_step, const void* b,
    cudaDataType b_type, int ldb, long long b_step, const void* beta, void* c, cudaDataType c_type,
    int ldc, long long c_step, int batch, cublasComputeType_t compute, cublasGemmAlgo_t) {
  return cublas_call(__func__, [&] {
    handle->require_current();
    require(m > 0 && n > 0 && k > 0 && batch > 0, "the product is empty");
    require(a_type == b_type, "the factors' types differ");
    require(handle->workspace != nullptr, "without a workspace, the bits may vary between runs");
    const auto scalar = [&](const void* x) {
      return compute == CUBLAS_COMPUTE_64F_PEDANTIC ? *static_cast<const double*>(x)
                                                    : *static_cast<const float*>(x);
    };
    const Product product{matrices(a, a_type, op_a, batch, m, k, lda, a_step),
                          matrices(b, b_type, op_b, batch, k, n, ldb, b_step),
                          matrices(c, c_type, CUBLAS_OP_N, batch, m, n, ldc, c_step), scalar(alpha),
                          scalar(beta)};
    const Liberties liberties = liberties_of(compute, handle->mode, product.a.type, product.c.type);
    current_queue(handle->stream)
        .add([=, workspace = handle->workspace, size = handle->workspace_size](const Queue& queue) {
          queue.resolve(workspace, size);
          samewise::cuda::simulator::compute(queue, product, liberties);
        });
  });
}
