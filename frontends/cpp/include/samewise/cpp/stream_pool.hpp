// Warm streams for calls that may come from any thread.
#pragma once

#include <list>
#include <mutex>
#include <samewise/cpp/executable.hpp>

namespace samewise::detail {

class StreamPool {
 public:
  explicit StreamPool(uint64_t threads, Progress progress = {})
      : threads_(threads), progress_(std::move(progress)) {}

  // Calls `work` with a stream that no other call is using. If that throws, the stream is dropped.
  template <class Work>
  void with_stream(const Work& work) {
    std::list<Stream> taken;
    std::unique_lock lock(mutex_);
    if (!idle_.empty()) taken.splice(taken.end(), idle_, idle_.begin());
    lock.unlock();
    work(taken.empty() ? taken.emplace_back(threads_, progress_) : taken.back());
    lock.lock();
    idle_.splice(idle_.begin(), taken);
  }

 private:
  uint64_t threads_;
  Progress progress_;
  std::mutex mutex_;
  std::list<Stream> idle_;
};

}  // namespace samewise::detail
