// A stand-in for two GPUs, for tests. It is never installed, and its timings mean nothing.
// A test that links it, instead of loading it as a plugin, controls it with these.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace samewise::cuda::simulator {

struct Setup {
  int driver_version = 13000;  // 0 for no driver.
  int cards = 2;
  int capability = 80;
  size_t cudnn_version = 91900;  // 0 for no cuDNN.
  size_t cudnn_built_for = 13000;
  bool has_cublas = true;
  bool has_engines = true;  // Whether cuDNN offers any engine at all.
  // What cuBLASLt does, and each cuDNN engine that does not promise to keep NaN.
  enum class Flaw {
    none,
    drops_nan,
    mixes_groups,
    loses_minus_infinity,
    rounds_twice,
    cannot_launch
  };
  Flaw flaw = Flaw::none;
  // The cudnnStatus_t of an injected failure; by default that of a failed allocation.
  int cudnn_failure = 4003;
  uint64_t memory = uint64_t{8} << 30U;  // Of each card.

  // Of the calls whose names start with `failing_call`, this many succeed, and the next fails.
  int64_t calls_before_failure = -1;
  std::string failing_call = {};
};

// Also clears the counts and the faults, and puts this thread on device 0.
void set_up(const Setup& setup);

bool has_injected_failure();
// Whether this thread is inside a simulated function.
bool is_in_call();
// Also of "a pageable copy", which is one between a card and host memory that is not pinned.
int64_t calls_of(const std::string& function);
// By cudaMemcpyAsync, in any direction.
int64_t copied_bytes();
// Blocks of memory, pools, streams, events, graphs, handles and descriptors.
int64_t live_objects();
// Each use of the API that its manual forbids. Such a call also fails.
std::vector<std::string> faults();

}  // namespace samewise::cuda::simulator
