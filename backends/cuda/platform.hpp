// All that differs between the real plugin and the simulated one. Each of real/ and simulator/
// defines what is declared here, and the C functions of the CUDA runtime, cuDNN and cuBLAS that
// the other folders call. Those folders are compiled once, and linked into both.
#pragma once

#include <optional>
#include <string>

#include "kernels/arguments.hpp"

namespace samewise::cuda::platform {

const char* backend_name();
int32_t priority();

// For cudaLaunchKernel.
const void* kernel_entry(Kernel kernel, int variant);

enum class Library { cudnn, cublas };

// Why the library cannot be loaded, or nothing. Call none of its functions before this succeeds.
std::optional<std::string> load(Library library);

}  // namespace samewise::cuda::platform
