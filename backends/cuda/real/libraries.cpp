// cuDNN and cuBLAS, loaded on first use. Linking them would map most of a gigabyte into every
// process that lists the backends, and leave the dynamic loader to report a missing library.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn_graph.h>
#include <dlfcn.h>

#include <stdexcept>

#include "platform.hpp"
#include "real/entries.hpp"
#include "real/pip_folders.hpp"

namespace samewise::cuda::platform {
namespace {

struct Loaded {
  void* handle = nullptr;
  std::string failure;

  // The loader's own search comes first, so that LD_LIBRARY_PATH can choose another copy.
  // pip's comes next, since a PyTorch in the same process will want that one.
  Loaded(const std::string& file, const std::string& in_pip, const std::string& folder_at_build) {
    std::vector<std::string> paths = files_of_pip(in_pip + "/" + file);
    paths.insert(paths.begin(), file);
    paths.push_back(folder_at_build + "/" + file);
    for (const std::string& path : paths) {
      handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle != nullptr) return;
      if (failure.empty()) failure = dlerror();
    }
  }
};

const Loaded& loaded(Library library) {
  if (library == Library::cudnn) {
    static const Loaded cudnn("libcudnn.so." + std::to_string(CUDNN_MAJOR), "nvidia/cudnn/lib",
                              SAMEWISE_CUDNN_FOLDER);
    return cudnn;
  }
  static const Loaded cublas("libcublas.so." + std::to_string(CUBLAS_VER_MAJOR),
                             "nvidia/cu" + std::to_string(CUBLAS_VER_MAJOR) + "/lib",
                             SAMEWISE_CUBLAS_FOLDER);
  return cublas;
}

void* symbol(Library library, const char* name) {
  void* handle = loaded(library).handle;
  void* address = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (address == nullptr) throw std::runtime_error(std::string(name) + " is not in its library");
  return address;
}

}  // namespace

const char* backend_name() { return "cuda"; }
int32_t priority() { return 100; }

const void* kernel_entry(Kernel kernel, int variant) {
  if (const void* entry = vector_entry(kernel, variant)) return entry;
  if (const void* entry = general_entry(kernel, variant)) return entry;
  if (const void* entry = decoder_entry(kernel, variant)) return entry;
  return tensor_core_entry(kernel, variant);
}

std::optional<std::string> load(Library library) {
  if (loaded(library).handle != nullptr) return std::nullopt;
  return loaded(library).failure;
}

}  // namespace samewise::cuda::platform

// The body of a function that passes its arguments to its namesake in the library.
#define FORWARD(library, name, ...)                                                               \
  using namespace samewise::cuda::platform;                                                       \
  static auto* const real = reinterpret_cast<decltype(&::name)>(symbol(Library::library, #name)); \
  return real(__VA_ARGS__)

size_t cudnnGetVersion() { FORWARD(cudnn, cudnnGetVersion); }
size_t cudnnGetCudartVersion() { FORWARD(cudnn, cudnnGetCudartVersion); }
const char* cudnnGetErrorString(cudnnStatus_t status) {
  FORWARD(cudnn, cudnnGetErrorString, status);
}
void cudnnGetLastErrorString(char* message, size_t size) {
  FORWARD(cudnn, cudnnGetLastErrorString, message, size);
}
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { FORWARD(cudnn, cudnnCreate, handle); }
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { FORWARD(cudnn, cudnnDestroy, handle); }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  FORWARD(cudnn, cudnnSetStream, handle, stream);
}
cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  FORWARD(cudnn, cudnnBackendCreateDescriptor, type, descriptor);
}
cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  FORWARD(cudnn, cudnnBackendDestroyDescriptor, descriptor);
}
cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  FORWARD(cudnn, cudnnBackendFinalize, descriptor);
}
cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* elements) {
  FORWARD(cudnn, cudnnBackendSetAttribute, descriptor, name, type, count, elements);
}
cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t* count, void* elements) {
  FORWARD(cudnn, cudnnBackendGetAttribute, descriptor, name, type, room, count, elements);
}
cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  FORWARD(cudnn, cudnnBackendExecute, handle, plan, pack);
}

const char* cublasGetStatusName(cublasStatus_t status) {
  FORWARD(cublas, cublasGetStatusName, status);
}
cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) { FORWARD(cublas, cublasCreate_v2, handle); }
cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  FORWARD(cublas, cublasDestroy_v2, handle);
}
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  FORWARD(cublas, cublasSetStream_v2, handle, stream);
}
cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t size) {
  FORWARD(cublas, cublasSetWorkspace_v2, handle, workspace, size);
}
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  FORWARD(cublas, cublasSetMathMode, handle, mode);
}
cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
    const void* alpha, const void* a, cudaDataType a_type, int lda, long long a_step, const void* b,
    cudaDataType b_type, int ldb, long long b_step, const void* beta, void* c, cudaDataType c_type,
    int ldc, long long c_step, int batch, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  using namespace samewise::cuda::platform;
  // The header adds a C++ overload, so the name alone gives no type.
  using Function = cublasStatus_t(
      cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*, const void*,
      cudaDataType, int, long long, const void*, cudaDataType, int, long long, const void*, void*,
      cudaDataType, int, long long, int, cublasComputeType_t, cublasGemmAlgo_t);
  static auto* const real = reinterpret_cast<Function*>(symbol(Library::cublas, __func__));
  return real(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, a_step, b, b_type, ldb, b_step,
              beta, c, c_type, ldc, c_step, batch, compute, algorithm);
}

// cuBLAS links cuBLASLt, so its handle finds these too.
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { FORWARD(cublas, cublasLtCreate, handle); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  FORWARD(cublas, cublasLtDestroy, handle);
}
cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t size,
                                               cublasComputeType_t compute, cudaDataType_t scale) {
  FORWARD(cublas, cublasLtMatmulDescInit_internal, operation, size, compute, scale);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t size) {
  FORWARD(cublas, cublasLtMatmulDescSetAttribute, operation, name, value, size);
}
cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t size,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t leading) {
  FORWARD(cublas, cublasLtMatrixLayoutInit_internal, layout, size, type, rows, columns, leading);
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t size) {
  FORWARD(cublas, cublasLtMatrixLayoutSetAttribute, layout, name, value, size);
}
cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference,
                                                     size_t size) {
  FORWARD(cublas, cublasLtMatmulPreferenceInit_internal, preference, size);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t size) {
  FORWARD(cublas, cublasLtMatmulPreferenceSetAttribute, preference, name, value, size);
}
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int room,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  FORWARD(cublas, cublasLtMatmulAlgoGetHeuristic, handle, operation, a, b, c, d, preference, room,
          results, count);
}
cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t size,
                              cudaStream_t stream) {
  FORWARD(cublas, cublasLtMatmul, handle, operation, alpha, a, a_layout, b, b_layout, beta, c,
          c_layout, d, d_layout, algorithm, workspace, size, stream);
}
