#include "device/card.hpp"

#include <algorithm>

#include "device/launch.hpp"

namespace samewise::cuda {

OwnedStream make_stream() {
  cudaStream_t stream = nullptr;
  SW_CHECKED(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
  return OwnedStream(stream);
}

Card::Card(int index) : index_(index), properties_(check_card(index)) {
  conv_selector_.emplace(ConvSelector::Trial(std::bind_front(passes_conv_trial, std::ref(*this))));
  gemm_selector_.emplace(std::bind_front(passes_gemm_trial, std::ref(*this)));
  const DeviceGuard guard(index_);
  own_stream_ = make_stream();
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = index;
  cudaMemPool_t pool = nullptr;
  SW_CHECKED(cudaMemPoolCreate, &pool, &properties);
  pool_.reset(pool);
  // By default a pool hands its free memory back at every wait.
  uint64_t kept_bytes = UINT64_MAX;
  SW_CHECKED(cudaMemPoolSetAttribute, pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
}

Card::~Card() {
  const DeviceGuard guard(index_, std::nothrow);
  cudaStreamSynchronize(own_stream_.get());
  conv_selector_.reset();
  gemm_selector_.reset();
  pinned_.clear();
  own_stream_.reset();
  pool_.reset();
}

void* Card::allocate(uint64_t size) {
  const DeviceGuard guard(index_);
  void* address = nullptr;
  const cudaError_t status =
      cudaMallocFromPoolAsync(&address, size, pool_.get(), own_stream_.get());
  if (status == cudaErrorMemoryAllocation) {
    sw_memory_figures figures{};
    measure(figures);
    throw sdk::Error(SW_OUT_OF_MEMORY, "out of memory: " + std::to_string(size) +
                                           " bytes were asked for, " +
                                           std::to_string(figures.in_use) + " are in use and " +
                                           std::to_string(figures.available) + " are available");
  }
  check(status, "cudaMallocFromPoolAsync");
  // Until now the memory belongs to the order of that stream alone.
  const cudaError_t waited = cudaStreamSynchronize(own_stream_.get());
  if (waited != cudaSuccess) free(address, std::nullopt);
  check(waited, "cudaStreamSynchronize");
  return address;
}

DeviceMemory Card::allocate_block(uint64_t size) {
  return {static_cast<char*>(allocate(size)), [this](char* block) { free(block, std::nullopt); }};
}

void Card::free(void* address, std::optional<cudaStream_t> after) noexcept {
  const DeviceGuard guard(index_, std::nothrow);
  cudaFreeAsync(address, after.value_or(own_stream_.get()));
}

void Card::measure(sw_memory_figures& figures) {
  const DeviceGuard guard(index_);
  SW_CHECKED(cudaStreamSynchronize, own_stream_.get());
  size_t unreserved = 0;
  size_t total = 0;
  uint64_t reserved = 0;
  SW_CHECKED(cudaMemGetInfo, &unreserved, &total);
  SW_CHECKED(cudaMemPoolGetAttribute, pool_.get(), cudaMemPoolAttrUsedMemCurrent, &figures.in_use);
  SW_CHECKED(cudaMemPoolGetAttribute, pool_.get(), cudaMemPoolAttrReservedMemCurrent, &reserved);
  figures.available = unreserved + reserved - std::min(reserved, figures.in_use);
  figures.total = total;
}

DeviceMemory Card::weight(const Plan& plan, int buffer) {
  const std::lock_guard lock(weights_mutex_);
  const Buffer& wanted = plan.buffers[buffer];
  if (DeviceMemory known = weights_[wanted.key].lock()) return known;
  DeviceMemory made = make_weight(plan, wanted);
  weights_[wanted.key] = made;
  if (weights_.size() > 2 * weights_after_sweep_) {
    std::erase_if(weights_, [](const auto& entry) { return entry.second.expired(); });
    weights_after_sweep_ = weights_.size();
  }
  return made;
}

// Each branch waits, since what it reads is gone when it ends.
DeviceMemory Card::make_weight(const Plan& plan, const Buffer& buffer) {
  DeviceMemory block = allocate_block(buffer.bytes);
  cudaStream_t stream = own_stream_.get();
  if (buffer.recipe.empty()) {
    const sdk::ConstantData elements(*buffer.source);
    SW_CHECKED(cudaMemcpyAsync, block.get(), elements.get(), buffer.bytes, cudaMemcpyHostToDevice,
               stream);
    SW_CHECKED(cudaStreamSynchronize, stream);
    return block;
  }
  for (const Step& step : buffer.recipe) {
    std::vector<DeviceMemory> sources;
    std::vector<char*> operands = {block.get() + step.operands[0].byte_offset};
    for (const BufferRef& place : std::span(step.operands).subspan(1)) {
      sources.push_back(place.buffer != View::no_buffer ? weight(plan, place.buffer) : nullptr);
      operands.push_back(sources.back() ? sources.back().get() + place.byte_offset : nullptr);
    }
    KernelLaunch(*this, std::get<KernelCall>(step.call), operands).enqueue(stream);
    SW_CHECKED(cudaStreamSynchronize, stream);
  }
  return block;
}

}  // namespace samewise::cuda
