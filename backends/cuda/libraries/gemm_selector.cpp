#include "libraries/gemm_selector.hpp"

#include "libraries/blas_types.hpp"

namespace samewise::cuda {
namespace {

template <class T>
void set(cublasLtMatmulDescOpaque_t& operation, cublasLtMatmulDescAttributes_t name, T value) {
  SW_CHECKED(cublasLtMatmulDescSetAttribute, &operation, name, &value, sizeof value);
}

template <class T>
void set(cublasLtMatmulPreferenceOpaque_t& preference, cublasLtMatmulPreferenceAttributes_t name,
         T value) {
  SW_CHECKED(cublasLtMatmulPreferenceSetAttribute, &preference, name, &value, sizeof value);
}

// A row-major matrix of that shape is its transpose to cuBLASLt.
void describe(cublasLtMatrixLayoutOpaque_t& layout, sw_dtype dtype, int32_t batch, int rows,
              int columns, const Matrices& matrix) {
  if (!matrix.is_column_major) std::swap(rows, columns);
  SW_CHECKED(cublasLtMatrixLayoutInit, &layout, blas_type(dtype), rows, columns, matrix.leading);
  if (batch == 1) return;
  SW_CHECKED(cublasLtMatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
             sizeof batch);
  SW_CHECKED(cublasLtMatrixLayoutSetAttribute, &layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
             &matrix.step, sizeof matrix.step);
}

cublasLtMatmulPreferenceOpaque_t preferences() {
  cublasLtMatmulPreferenceOpaque_t preference{};
  SW_CHECKED(cublasLtMatmulPreferenceInit, &preference);
  set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{32} << 20U);
  // The other schemes for a split sum round its parts to the result's type.
  set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto operand :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    set(preference, operand, uint32_t{library_alignment});
  }
  return preference;
}

}  // namespace

std::shared_ptr<const GemmEngine> GemmSelector::select(const GemmCall& product, bool has_bias,
                                                       bool has_addend) {
  const std::lock_guard lock(mutex_);
  const std::tuple key(product, has_bias, has_addend);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  auto engine = first_choice(product, has_bias);
  if (engine && has_bias && has_addend && !trial_(product, *engine)) engine = nullptr;
  if (known_.size() >= max_cached_problems) known_.clear();
  return known_[key] = engine;
}

std::shared_ptr<const GemmEngine> GemmSelector::first_choice(const GemmCall& product,
                                                             bool has_bias) {
  if (!handle_) {
    cublasLtHandle_t handle = nullptr;
    SW_CHECKED(cublasLtCreate, &handle);
    handle_.reset(handle);
  }
  auto engine = std::make_shared<GemmEngine>();
  engine->handle_ = handle_.get();
  engine->dtype_ = product.dtype;
  auto& operation = engine->operation_;
  SW_CHECKED(cublasLtMatmulDescInit, &operation, compute_type(product),
             blas_type(scalar_type(product.dtype)));
  // (a b)^T = b^T a^T.
  set(operation, CUBLASLT_MATMUL_DESC_TRANSA, blas_operation(product.b));
  set(operation, CUBLASLT_MATMUL_DESC_TRANSB, blas_operation(product.a));
  if (has_bias) set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  describe(engine->left_, product.dtype, product.batch, product.k, product.n, product.b);
  describe(engine->right_, product.dtype, product.batch, product.m, product.k, product.a);
  describe(engine->result_, product.result_type, product.batch, product.m, product.n,
           {false, product.n, int64_t{product.m} * product.n});

  cublasLtMatmulPreferenceOpaque_t preference = preferences();
  int found = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), &operation, &engine->left_, &engine->right_, &engine->result_,
      &engine->result_, &preference, 1, &engine->choice_, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return nullptr;
  check(status, "cublasLtMatmulAlgoGetHeuristic");
  return found > 0 ? engine : nullptr;
}

void GemmEngine::enqueue(cudaStream_t stream, char* const* operands) const {
  GemmEngine own = *this;  // The bias's address is part of the description.
  if (operands[gemm_bias] != nullptr) {
    set(own.operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands[gemm_bias]);
  }
  const bool adds = operands[gemm_addend] != nullptr;
  SW_CHECKED(cublasLtMatmul, handle_, &own.operation_, blas_scalar(dtype_, 1), operands[gemm_b],
             &own.left_, operands[gemm_a], &own.right_, blas_scalar(dtype_, adds ? 1 : 0),
             operands[adds ? gemm_addend : gemm_y], &own.result_, operands[gemm_y], &own.result_,
             &choice_.algo, operands[gemm_workspace], choice_.workspaceSize, stream);
}

}  // namespace samewise::cuda
