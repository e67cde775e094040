// The cuBLAS and cuBLASLt functions that the backend calls.
#include <cublasLt.h>
#include <cublas_v2.h>

#include <cstring>
#include <span>

#include "simulator/arithmetic.hpp"

using namespace samewise::cuda::simulator;

struct cublasContext : Object {
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_size = 0;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
};

struct cublasLtContext : Object {};

namespace {

template <class Body>
cublasStatus_t cublas_call(const char* function, const Body& body) {
  return simulate(function, CUBLAS_STATUS_ALLOC_FAILED, body);
}

Precision precision_of(cudaDataType type) {
  switch (type) {
    case CUDA_R_8I: return Precision::i8;
    case CUDA_R_32I: return Precision::i32;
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

Numerics numerics_of(cublasComputeType_t compute, cublasMath_t mode, Precision factors,
                     Precision result) {
  if (compute == CUBLAS_COMPUTE_32I || factors == Precision::i8) {
    require(compute == CUBLAS_COMPUTE_32I && factors == Precision::i8 && result == Precision::i32,
            "the types do not fit a product of bytes");
    return {Precision::f64};
  }
  require((compute == CUBLAS_COMPUTE_64F_PEDANTIC) == (factors == Precision::f64),
          "the compute type does not fit the operands");
  require(result == factors || (result == Precision::f32 && factors != Precision::f64),
          "the result's type does not fit the operands");
  Numerics numerics{factors == Precision::f64 ? Precision::f64 : Precision::f32};
  if ((mode & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == 0) {
    numerics.partial_sums = result;
  }
  switch (compute) {
    case CUBLAS_COMPUTE_64F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_PEDANTIC: break;
    // The environment can turn TF32 on for the plain type.
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      if (factors == Precision::f32) numerics.inputs = Precision::tf32;
      break;
    case CUBLAS_COMPUTE_32F_FAST_16BF: numerics.inputs = Precision::bf16; break;
    default: throw Fault{"the compute type is not simulated"};
  }
  return numerics;
}

double scalar_of(cublasComputeType_t compute, const void* x) {
  if (compute == CUBLAS_COMPUTE_32I) return *static_cast<const int32_t*>(x);
  return compute == CUBLAS_COMPUTE_64F_PEDANTIC ? *static_cast<const double*>(x)
                                                : *static_cast<const float*>(x);
}

constexpr size_t lt_workspace = 512;

// cuBLASLt's descriptors are plain arrays of words. An attribute is kept at its own number.
void set_word(std::span<uint64_t> words, size_t name, const void* value, size_t size) {
  require(name < words.size() && size <= sizeof(uint64_t), "the attribute is not simulated");
  words[name] = 0;
  std::memcpy(&words[name], value, size);
}

Array lt_matrix(const void* address, cublasLtMatrixLayout_t layout, uint64_t operation) {
  require(reinterpret_cast<uintptr_t>(address) % 16 == 0, "an operand is not aligned");
  const auto word = [&](int i) { return static_cast<int>(layout->data[i]); };
  const bool transposes = operation != CUBLAS_OP_N;
  return matrices(address, static_cast<cudaDataType>(word(0)),
                  static_cast<cublasOperation_t>(operation),
                  std::max(word(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT), 1), word(transposes ? 2 : 1),
                  word(transposes ? 1 : 2), word(3),
                  static_cast<int64_t>(layout->data[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET]));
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
    const Product product{matrices(a, a_type, op_a, batch, m, k, lda, a_step),
                          matrices(b, b_type, op_b, batch, k, n, ldb, b_step),
                          matrices(c, c_type, CUBLAS_OP_N, batch, m, n, ldc, c_step),
                          scalar_of(compute, alpha), scalar_of(compute, beta)};
    const Numerics numerics = numerics_of(compute, handle->mode, product.a.type, product.c.type);
    current_queue(handle->stream)
        .add([=, workspace = handle->workspace, size = handle->workspace_size](const Queue& queue) {
          queue.resolve(workspace, size);
          samewise::cuda::simulator::compute(queue, product, numerics);
        });
  });
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return cublas_call(__func__, [&] { *handle = new cublasLtContext; });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return simulate_always(__func__, CUBLAS_STATUS_ALLOC_FAILED, [&] { delete handle; });
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t,
                                               cublasComputeType_t compute, cudaDataType_t) {
  return cublas_call(__func__, [&] { *operation = {{compute}}; });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t size) {
  return cublas_call(__func__, [&] { set_word(operation->data, name, value, size); });
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t leading) {
  return cublas_call(__func__,
                     [&] { *layout = {{type, rows, columns, static_cast<uint64_t>(leading)}}; });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t size) {
  return cublas_call(__func__, [&] { set_word(layout->data, name, value, size); });
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference,
                                                     size_t) {
  return cublas_call(__func__, [&] {
    *preference = {};
    preference->data[CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK] = CUBLASLT_REDUCTION_SCHEME_MASK;
    preference->data[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES] = 256;
  });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t size) {
  return cublas_call(__func__, [&] {
    set_word(preference->data, name % std::size(preference->data), value, size);
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  return cublas_call(__func__, [&] {
    handle->require_current();
    require(preference->data[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES] <= 16,
            "too much alignment is promised");
    *count = machine().setup.has_engines ? 1 : 0;
    *results = {{{preference->data[CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK]}}, lt_workspace};
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t size,
                              cudaStream_t stream) {
  return cublas_call(__func__, [&] {
    handle->require_current();
    const uint64_t* attributes = operation->data;
    const auto compute = static_cast<cublasComputeType_t>(attributes[0]);
    Product product{lt_matrix(a, a_layout, attributes[CUBLASLT_MATMUL_DESC_TRANSA]),
                    lt_matrix(b, b_layout, attributes[CUBLASLT_MATMUL_DESC_TRANSB]),
                    lt_matrix(d, d_layout, CUBLAS_OP_N), scalar_of(compute, alpha), 0};
    require(product.a.sizes[2] == product.b.sizes[1] && product.a.sizes[1] == product.c.sizes[1] &&
                product.b.sizes[2] == product.c.sizes[2],
            "the shapes do not fit");
    if (compute == CUBLAS_COMPUTE_32I) {
      require(product.a.strides[2] == 1 && product.b.strides[1] == 1,
              "of two factors of bytes, the first alone must be transposed");
      require(
          (product.a.strides[1] | product.b.strides[2] | product.a.sizes[1] | product.a.sizes[2]) %
                  4 ==
              0,
          "the sizes of a product of bytes must be multiples of 4");
    }
    if (scalar_of(compute, beta) != 0)
      product.addends.push_back(lt_matrix(c, c_layout, CUBLAS_OP_N));
    if (attributes[CUBLASLT_MATMUL_DESC_EPILOGUE] == CUBLASLT_EPILOGUE_BIAS) {
      product.addends.push_back(
          {reinterpret_cast<void*>(attributes[CUBLASLT_MATMUL_DESC_BIAS_POINTER]),
           product.c.type,
           product.c.sizes,
           {0, 1, 0}});
    }
    const bool sums_wide = algorithm->data[0] == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    Numerics numerics = numerics_of(
        compute, sums_wide ? CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION : CUBLAS_DEFAULT_MATH,
        product.a.type, product.c.type);
    numerics.rounds_twice = machine().setup.flaw == Setup::Flaw::rounds_twice;
    require(size >= lt_workspace && reinterpret_cast<uintptr_t>(workspace) % 256 == 0,
            "the workspace is too small, or not aligned");
    current_queue(stream).add([=](const Queue& queue) {
      std::memset(queue.resolve(workspace, size), 0xFF, size);
      samewise::cuda::simulator::compute(queue, product, numerics);
    });
  });
}
