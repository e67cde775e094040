#include "device/requirements.hpp"

#include "libraries/blas.hpp"
#include "platform.hpp"

namespace samewise::cuda {
namespace {

using std::to_string;

constexpr int toolkit_major = CUDART_VERSION / 1000;
static_assert(toolkit_major == 13, "the driver's release and the oldest card follow from this");
constexpr int oldest_driver_release = 580;
constexpr int oldest_capability = 75;

[[noreturn]] void unavailable(const std::string& why) { throw sdk::Error(SW_UNAVAILABLE, why); }

std::string cuda_version_text(size_t version) {
  return to_string(version / 1000) + "." + to_string(version % 1000 / 10);
}

// cuDNN 8 and earlier count majors in thousands.
std::string cudnn_version_text(size_t version) {
  const size_t unit = version >= 10000 ? 10000 : 1000;
  return to_string(version / unit) + "." + to_string(version % unit / 100);
}

int count_with_driver() {
  int count = 0;
  int driver = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  cudaDriverGetVersion(&driver);
  const std::string error = " (CUDA error " + to_string(status) + ")";
  const std::string need = "; CUDA " + cuda_version_text(CUDART_VERSION) + " needs driver " +
                           to_string(oldest_driver_release) + " or later";
  if (driver == 0 || status == cudaErrorStubLibrary) {
    unavailable("no NVIDIA driver was found" + error + need);
  }
  const std::string found = "the NVIDIA driver, for CUDA " + cuda_version_text(driver) + ", ";
  if (status == cudaErrorInsufficientDriver) unavailable(found + "is too old" + error + need);
  if (status == cudaSuccess || status == cudaErrorNoDevice) {
    unavailable(found + "sees no GPU" + error + "; is CUDA_VISIBLE_DEVICES hiding it?");
  }
  unavailable(found + "did not start: " + cudaGetErrorName(status) + error);
}

void check_libraries() {
  const std::string for_toolkit = " for CUDA " + to_string(toolkit_major);
  const std::string cudnn = "cuDNN " + to_string(CUDNN_MAJOR) + for_toolkit;
  const std::string cublas = "cuBLAS " + to_string(Blas::major_version());
  // cuDNN loads a part of cuBLAS by name, and must find the copy that was chosen here.
  for (const auto& [library, name] :
       {std::pair(platform::Library::cublas, cublas), {platform::Library::cudnn, cudnn}}) {
    if (const auto failure = platform::load(library)) {
      unavailable(name + " was not found (" + *failure +
                  "); install it, or add its folder to LD_LIBRARY_PATH");
    }
  }
  const size_t version = cudnnGetVersion();
  const size_t built_for = cudnnGetCudartVersion();
  if (version / 10000 != CUDNN_MAJOR || built_for / 1000 != toolkit_major) {
    unavailable("cuDNN " + cudnn_version_text(version) + " for CUDA " +
                cuda_version_text(built_for) + " was found, but " + cudnn +
                " is needed; put its folder first in LD_LIBRARY_PATH");
  }
}

}  // namespace

int count_cards() {
  const int count = count_with_driver();
  check_libraries();
  return count;
}

CardProperties check_card(int index) {
  cudaDeviceProp card{};
  SW_CHECKED(cudaGetDeviceProperties, &card, index);
  const std::string name = card.name;
  const std::string capability =
      "compute capability " + to_string(card.major) + "." + to_string(card.minor);
  if (card.major * 10 + card.minor < oldest_capability) {
    unavailable(name + " has " + capability + ", but CUDA " + cuda_version_text(CUDART_VERSION) +
                " needs " + to_string(oldest_capability / 10) + "." +
                to_string(oldest_capability % 10) + " or later");
  }
  if (card.memoryPoolsSupported == 0) {
    unavailable(name +
                " has no stream-ordered memory pools; on a virtual GPU, enable unified memory");
  }
  return {name + " (" + capability + ", " + to_string(card.totalGlobalMem >> 20U) + " MiB, cuDNN " +
              cudnn_version_text(cudnnGetVersion()) + ")",
          card.multiProcessorCount, card.major};
}

}  // namespace samewise::cuda
