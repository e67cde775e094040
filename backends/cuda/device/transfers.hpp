// Copies between a card and ordinary host memory. They pass through pinned buffers, so that the
// host fills or empties one while the card works on the next, and small ones do not wait at all.
#pragma once

#include <list>
#include <mutex>
#include <span>

#include "libraries/calls.hpp"

namespace samewise::cuda {

using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;
// On the current device.
OwnedEvent make_event();

struct PinnedBuffer {
  static constexpr uint64_t capacity = 1 << 20;
  Owned<void*, cudaFreeHost> memory;
  OwnedEvent done;
  std::span<char> destination = {};  // Of a download that has not been delivered.
};

// A card keeps the buffers that no stream uses, since to free one waits for all of its streams.
class PinnedPool {
 public:
  // Moves one to the end of the list. The card must be the current device.
  void lend(std::list<PinnedBuffer>& borrowed);
  void take_back(std::list<PinnedBuffer>& borrowed);
  void clear() { idle_.clear(); }

 private:
  std::mutex mutex_;
  std::list<PinnedBuffer> idle_;
};

// Those of one stream, whose card must be the current device.
class Transfers {
 public:
  explicit Transfers(PinnedPool& pool) : pool_(pool) {}

  void upload(cudaStream_t stream, char* to, const char* from, uint64_t size);
  // The bytes arrive by the next call of `finish`.
  void download(cudaStream_t stream, char* to, const char* from, uint64_t size);
  // The stream has been waited for.
  void finish(bool has_succeeded);

 private:
  PinnedBuffer& next_buffer();

  PinnedPool& pool_;
  std::list<PinnedBuffer> in_flight_;  // The oldest comes first.
};

}  // namespace samewise::cuda
