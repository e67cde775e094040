#include "device/launch.hpp"

#include "platform.hpp"

namespace samewise::cuda {

KernelLaunch::KernelLaunch(const Card& card, const KernelCall& call,
                           std::span<char* const> operands)
    : entry_(platform::kernel_entry(call.kernel, call.variant)) {
  std::ranges::copy(call.arguments, arguments_);
  std::memcpy(arguments_ + offsetof(Launch, operands), operands.data(), operands.size_bytes());
  int64_t items = 0;
  std::memcpy(&items, arguments_ + offsetof(Launch, items), sizeof items);
  const int64_t multiprocessors = card.properties().multiprocessors;
  const bool is_spread =
      items < multiprocessors * threads_per_block && !has_whole_blocks(call.kernel);
  block_.x = is_spread ? 2 * warp_size : block_size(call.kernel);
  // Enough blocks to fill the card several times; beyond that, each thread takes more items.
  grid_.x = std::min((items - 1) / block_.x + 1, multiprocessors * 64);
}

void KernelLaunch::enqueue(cudaStream_t stream) {
  void* parameters[] = {arguments_};
  SW_CHECKED(cudaLaunchKernel, entry_, grid_, block_, parameters, 0, stream);
}

cudaGraphNode_t KernelLaunch::add_to(cudaGraph_t graph, cudaGraphNode_t previous) {
  void* parameters[] = {arguments_};
  const cudaKernelNodeParams launch{
      const_cast<void*>(entry_), grid_, block_, 0, parameters, nullptr};
  cudaGraphNode_t node = nullptr;
  SW_CHECKED(cudaGraphAddKernelNode, &node, graph, previous != nullptr ? &previous : nullptr,
             previous != nullptr ? 1 : 0, &launch);
  return node;
}

}  // namespace samewise::cuda
