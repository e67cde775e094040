// One launch of a kernel of ours, for a stream or for a graph.
#pragma once

#include "device/card.hpp"

namespace samewise::cuda {

class KernelLaunch {
 public:
  KernelLaunch(const Card& card, const KernelCall& call, std::span<char* const> operands);

  void enqueue(cudaStream_t stream);
  // It runs after `previous`, unless that is null.
  cudaGraphNode_t add_to(cudaGraph_t graph, cudaGraphNode_t previous);

 private:
  const void* entry_;
  dim3 grid_, block_;
  alignas(Launch) char arguments_[max_argument_bytes];
};

}  // namespace samewise::cuda
