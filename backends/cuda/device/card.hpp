// One GPU: its memory pool, its weights and its convolution plans. Many threads share it.
#pragma once

#include <unordered_map>

#include "device/requirements.hpp"
#include "device/transfers.hpp"
#include "libraries/conv_selector.hpp"
#include "libraries/gemm_selector.hpp"
#include "plan/plan.hpp"

namespace samewise::cuda {

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
// On the current device. It does not wait for the default stream.
OwnedStream make_stream();

// Device memory that no work uses by the time that the last owner lets go.
using DeviceMemory = std::shared_ptr<char>;

class Card {
 public:
  explicit Card(int index);
  ~Card();

  int index() const { return index_; }
  const CardProperties& properties() const { return properties_; }

  // Any stream may use the memory at once.
  void* allocate(uint64_t size);
  DeviceMemory allocate_block(uint64_t size);
  // Frees once the work now on the stream is done.
  void free(void* address, std::optional<cudaStream_t> after) noexcept;
  void measure(sw_memory_figures& figures);

  // The rest need this card to be the current device.
  Target target() { return {*conv_selector_, &*gemm_selector_, properties_.major}; }
  // For allocations, weights and trials.
  cudaStream_t own_stream() const { return own_stream_.get(); }
  PinnedPool& pinned() { return pinned_; }
  // Programs that are alive together share one copy.
  DeviceMemory weight(const Plan& plan, int buffer);

 private:
  DeviceMemory make_weight(const Plan& plan, const Buffer& buffer);

  int index_;
  CardProperties properties_;
  Owned<cudaMemPool_t, cudaMemPoolDestroy> pool_;
  OwnedStream own_stream_;
  PinnedPool pinned_;
  std::optional<ConvSelector> conv_selector_;
  std::optional<GemmSelector> gemm_selector_;
  std::recursive_mutex weights_mutex_;
  std::unordered_map<std::string, std::weak_ptr<char>> weights_;
  size_t weights_after_sweep_ = 0;
};

// trial.cpp
// Whether the engine runs, passes infinities and NaN to just the results that they belong to, and
// rounds once.
bool passes_conv_trial(Card& card, cudnnHandle_t handle, const ConvProblem& problem,
                       const ConvEngine& engine);

// Whether an engine with a bias and an addend rounds once.
bool passes_gemm_trial(Card& card, const GemmCall& product, const GemmEngine& engine);

}  // namespace samewise::cuda
