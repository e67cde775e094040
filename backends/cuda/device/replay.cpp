#include "device/replay.hpp"

#include <algorithm>

namespace samewise::cuda {
namespace {

constexpr size_t max_runs = 32;

// Null if it cannot be captured. Nothing has run then, and an error that the capture did not cause
// recurs when the work is enqueued directly.
cudaGraphExec_t capture(cudaStream_t stream, const std::function<void()>& enqueue) {
  // The stricter modes would forbid calls that other code in the process is free to make.
  if (cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed) != cudaSuccess) return nullptr;
  bool is_whole = true;
  try {
    enqueue();
  } catch (const std::exception&) {
    is_whole = false;
  }
  cudaGraph_t recorded = nullptr;
  if (cudaStreamEndCapture(stream, &recorded) != cudaSuccess) return nullptr;
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(recorded);
  cudaGraphExec_t runnable = nullptr;
  return is_whole && cudaGraphInstantiate(&runnable, recorded, 0) == cudaSuccess ? runnable
                                                                                 : nullptr;
}

}  // namespace

void GraphCache::run(cudaStream_t stream, uint64_t program, const std::vector<char*>& addresses,
                     const std::function<void()>& enqueue) {
  const auto found = std::ranges::find_if(
      runs_, [&](const Run& run) { return run.program == program && run.addresses == addresses; });
  if (found == runs_.end()) {
    enqueue();
    runs_.push_front({program, addresses});
    if (runs_.size() > max_runs) runs_.pop_back();
    return;
  }
  runs_.splice(runs_.begin(), runs_, found);
  if (!std::exchange(found->was_captured, true)) {
    found->graph.reset(capture(stream, enqueue));
    if (!found->graph) sdk::log(SW_LOG_INFO, "a run could not be captured as a CUDA graph");
  }
  if (!found->graph) return enqueue();
  SW_CHECKED(cudaGraphLaunch, found->graph.get(), stream);
}

}  // namespace samewise::cuda
