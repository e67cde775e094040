// Matrix products with a bias or an addend, or of bytes, through cuBLASLt.
#pragma once

#include <cublasLt.h>

#include <functional>
#include <map>
#include <mutex>

#include "libraries/calls.hpp"
#include "plan/plan.hpp"

namespace samewise::cuda {

enum GemmOperand { gemm_a, gemm_b, gemm_y, gemm_bias, gemm_addend, gemm_workspace };

// y = a b + addend + bias. The bias has an element for each column.
class GemmEngine {
 public:
  int64_t workspace_size() const { return static_cast<int64_t>(choice_.workspaceSize); }
  // `operands` is indexed by GemmOperand, and null where the problem has none.
  void enqueue(cudaStream_t stream, char* const* operands) const;

 private:
  friend class GemmSelector;

  cublasLtHandle_t handle_ = nullptr;
  sw_dtype dtype_ = 0;
  cublasLtMatmulDescOpaque_t operation_{};
  cublasLtMatrixLayoutOpaque_t left_{}, right_{}, result_{};
  cublasLtMatmulHeuristicResult_t choice_{};
};

// For the current device. Many threads may share it, and it must outlive its engines.
class GemmSelector {
 public:
  // Whether an engine with a bias and an addend does what the product means, on the card.
  using Trial = std::function<bool(const GemmCall&, const GemmEngine&)>;
  explicit GemmSelector(Trial trial) : trial_(std::move(trial)) {}

  // cuBLASLt's first choice of those that sum in f32 or wider. Null if there is none.
  std::shared_ptr<const GemmEngine> select(const GemmCall& product, bool has_bias, bool has_addend);

 private:
  std::shared_ptr<const GemmEngine> first_choice(const GemmCall& product, bool has_bias);

  Trial trial_;
  std::mutex mutex_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  std::map<std::tuple<GemmCall, bool, bool>, std::shared_ptr<const GemmEngine>> known_;
};

}  // namespace samewise::cuda
