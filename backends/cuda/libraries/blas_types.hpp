// Translates a matmul's types and scalars for cuBLAS and cuBLASLt.
#pragma once

#include <cublas_v2.h>

#include "libraries/calls.hpp"
#include "plan/plan.hpp"

namespace samewise::cuda {

inline void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) call_failed(call, cublasGetStatusName(status));
}

inline cudaDataType blas_type(sw_dtype dtype) {
  switch (dtype) {
    case SW_I8: return CUDA_R_8I;
    case SW_I32: return CUDA_R_32I;
    case SW_F16: return CUDA_R_16F;
    case SW_BF16: return CUDA_R_16BF;
    case SW_F32: return CUDA_R_32F;
    default: return CUDA_R_64F;
  }
}

// No environment variable can make a pedantic type use TF32 or emulation.
inline cublasComputeType_t compute_type(const GemmCall& call) {
  if (call.dtype == SW_I8) return CUBLAS_COMPUTE_32I;
  if (call.dtype == SW_F64) return CUBLAS_COMPUTE_64F_PEDANTIC;
  if (call.dtype != SW_F32) return CUBLAS_COMPUTE_32F;
  if ((call.allow & SW_ALLOW_BF16) != 0) return CUBLAS_COMPUTE_32F_FAST_16BF;
  if ((call.allow & SW_ALLOW_TF32) != 0) return CUBLAS_COMPUTE_32F_FAST_TF32;
  return CUBLAS_COMPUTE_32F_PEDANTIC;
}

inline cublasOperation_t blas_operation(const Matrices& matrices) {
  return matrices.is_column_major ? CUBLAS_OP_T : CUBLAS_OP_N;
}

inline sw_dtype scalar_type(sw_dtype dtype) {
  return dtype == SW_I8 ? SW_I32 : dtype == SW_F64 ? SW_F64 : SW_F32;
}

// 0 or 1, as the alpha or beta of a product of that type.
inline const void* blas_scalar(sw_dtype dtype, int x) {
  static constexpr float floats[] = {0, 1};
  static constexpr double doubles[] = {0, 1};
  static constexpr int32_t integers[] = {0, 1};
  if (dtype == SW_I8) return integers + x;
  return dtype == SW_F64 ? static_cast<const void*>(doubles + x) : floats + x;
}

}  // namespace samewise::cuda
