// One GPU: its memory pool, its weights and its convolution plans. Many threads share it.
#pragma once

#include <unordered_map>

#include "device/requirements.hpp"
#include "libraries/conv_planner.hpp"
#include "libraries/gemm_planner.hpp"
#include "plan/plan.hpp"

namespace samewise::cuda {

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
// On the current device. It does not wait for the default stream.
OwnedStream make_stream();

// Device memory that no work uses by the time that the last owner lets go.
using Block = std::shared_ptr<char>;

class Card {
 public:
  explicit Card(int index);
  ~Card();

  int index() const { return index_; }
  const CardFacts& facts() const { return facts_; }

  // Any stream may use the memory at once.
  void* allocate(uint64_t size);
  Block allocate_block(uint64_t size);
  // Frees once the work now on the stream is done.
  void free(void* address, std::optional<cudaStream_t> after) noexcept;
  void measure(sw_memory_figures& figures);

  // The rest need this card to be the current device.
  Planners planners() { return {*conv_planner_, &*gemm_planner_}; }
  // For allocations, weights and trials.
  cudaStream_t own_stream() const { return own_stream_.get(); }
  void launch(const KernelCall& call, std::span<char* const> operands, cudaStream_t stream) const;
  // Programs that are alive together share one copy.
  Block weight(const Plan& plan, int buffer);

 private:
  Block make_weight(const Plan& plan, const Buffer& buffer);

  int index_;
  CardFacts facts_;
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  OwnedStream own_stream_;
  std::optional<ConvPlanner> conv_planner_;
  std::optional<GemmPlanner> gemm_planner_;
  std::recursive_mutex weights_mutex_;
  std::unordered_map<std::string, std::weak_ptr<char>> weights_;
  size_t weights_after_sweep_ = 0;
};

}  // namespace samewise::cuda
