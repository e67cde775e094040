// Running the threads of a block whose kernel uses kernels/cooperation.hpp.
#pragma once

#include <functional>

namespace samewise::cuda::simulator {

// Calls `body` with each thread's number, each on a fiber of its own. A warp runs ahead of the
// others for as long as no barrier stops it, so a missing barrier changes the result.
void run_block(int threads, bool last_first, const std::function<void(int)>& body);

}  // namespace samewise::cuda::simulator
