// Warm runs as CUDA graphs: one call to the driver instead of one for each step.
#pragma once

#include <functional>
#include <list>
#include <vector>

#include "libraries/calls.hpp"

namespace samewise::cuda {

// The latest runs of one stream. A graph holds addresses, so it serves only a run with the same.
class GraphCache {
 public:
  // Calls `enqueue` the first time, which makes handles and loads kernels. It captures it the
  // second time, and replays that from then on.
  void run(cudaStream_t stream, uint64_t program, const std::vector<char*>& addresses,
           const std::function<void()>& enqueue);

 private:
  struct Run {
    uint64_t program;
    std::vector<char*> addresses;
    bool was_captured = false;
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph = {};
  };

  std::list<Run> runs_;  // The latest comes first.
};

}  // namespace samewise::cuda
