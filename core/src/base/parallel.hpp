// The process's one thread pool, which is OpenMP's.
#pragma once

#include <samewise/plugin.h>

namespace samewise::core {

// Fixes core's OpenMP runtime as the one that a plugin would get now. A program such as PyTorch may
// have brought its own since core was loaded, and two pools would spin on each other's cores.
void bind_openmp();

// One for each core that the process may use, within its CPU quota; or OMP_NUM_THREADS.
uint32_t default_threads();

// The thread count that the user asked for, where 0 means the default.
uint32_t thread_count(uint64_t asked);

// See sw_host.
void parallel_for(uint64_t threads, int64_t count, int64_t grain, sw_task task, void* user);

}  // namespace samewise::core
