#include "device/transfers.hpp"

#include <cstring>
#include <utility>

namespace samewise::cuda {
namespace {

constexpr size_t max_in_flight = 8;

void deliver(PinnedBuffer& buffer) {
  const std::span<char> to = std::exchange(buffer.destination, {});
  if (!to.empty()) std::memcpy(to.data(), buffer.memory.get(), to.size());
}

void complete(PinnedBuffer& buffer) {
  SW_CHECKED(cudaEventSynchronize, buffer.done.get());
  deliver(buffer);
}

}  // namespace

OwnedEvent make_event() {
  cudaEvent_t event = nullptr;
  SW_CHECKED(cudaEventCreateWithFlags, &event, cudaEventDisableTiming);
  return OwnedEvent(event);
}

void PinnedPool::lend(std::list<PinnedBuffer>& borrowed) {
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) {
    PinnedBuffer buffer{{}, make_event()};
    void* memory = nullptr;
    SW_CHECKED(cudaHostAlloc, &memory, PinnedBuffer::capacity, cudaHostAllocDefault);
    buffer.memory.reset(memory);
    idle_.push_back(std::move(buffer));
  }
  borrowed.splice(borrowed.end(), idle_, idle_.begin());
}

void PinnedPool::take_back(std::list<PinnedBuffer>& borrowed) {
  const std::lock_guard lock(mutex_);
  idle_.splice(idle_.begin(), borrowed);
}

PinnedBuffer& Transfers::next_buffer() {
  if (in_flight_.size() < max_in_flight) {
    pool_.lend(in_flight_);
  } else {
    complete(in_flight_.front());
    in_flight_.splice(in_flight_.end(), in_flight_, in_flight_.begin());
  }
  return in_flight_.back();
}

void Transfers::upload(cudaStream_t stream, char* to, const char* from, uint64_t size) {
  // The source is read now, and an earlier download may be what fills it.
  for (PinnedBuffer& buffer : in_flight_) {
    if (!buffer.destination.empty()) complete(buffer);
  }
  for (uint64_t done = 0; done < size; done += PinnedBuffer::capacity) {
    const uint64_t bytes = std::min(size - done, PinnedBuffer::capacity);
    const PinnedBuffer& buffer = next_buffer();
    std::memcpy(buffer.memory.get(), from + done, bytes);
    SW_CHECKED(cudaMemcpyAsync, to + done, buffer.memory.get(), bytes, cudaMemcpyHostToDevice,
               stream);
    SW_CHECKED(cudaEventRecord, buffer.done.get(), stream);
  }
}

void Transfers::download(cudaStream_t stream, char* to, const char* from, uint64_t size) {
  for (uint64_t done = 0; done < size; done += PinnedBuffer::capacity) {
    const uint64_t bytes = std::min(size - done, PinnedBuffer::capacity);
    PinnedBuffer& buffer = next_buffer();
    SW_CHECKED(cudaMemcpyAsync, buffer.memory.get(), from + done, bytes, cudaMemcpyDeviceToHost,
               stream);
    SW_CHECKED(cudaEventRecord, buffer.done.get(), stream);
    buffer.destination = {to + done, bytes};
  }
}

void Transfers::finish(bool has_succeeded) {
  for (PinnedBuffer& buffer : in_flight_) {
    if (!has_succeeded) buffer.destination = {};
    deliver(buffer);
  }
  pool_.take_back(in_flight_);
}

}  // namespace samewise::cuda
