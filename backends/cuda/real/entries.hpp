// Each of these is compiled by itself, and gives null for a kernel that is not its own.
#pragma once

#include "kernels/arguments.hpp"

namespace samewise::cuda {

const void* general_entry(Kernel kernel, int variant);
const void* vector_entry(Kernel kernel, int variant);
const void* decoder_entry(Kernel kernel, int variant);
const void* tensor_core_entry(Kernel kernel, int variant);

}  // namespace samewise::cuda
