// What this machine's cores can do at best, measured now. 0 threads means as many as a run has.
#pragma once

#include <cstdint>

namespace samewise::cli {

// In f32, with the widest fused multiply-add that the processor has. It is the best of that many
// bursts, each under a millisecond, so that some escape whatever else the machine does.
double measure_peak_gflops(uint32_t threads, int bursts);

// Of reading main memory, in 10^9 bytes a second.
double measure_bandwidth(uint32_t threads);

}  // namespace samewise::cli
