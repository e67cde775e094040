#include "call.hpp"

#include <algorithm>
#include <samewise/sdk/host.hpp>

namespace samewise::reference {

void* Scratch::take(int64_t count, size_t element_size) {
  size_t size = 0;
  if (__builtin_mul_overflow(count, element_size, &size)) throw std::bad_alloc();
  if (taken_ == buffers_.size()) buffers_.emplace_back();
  Buffer& buffer = buffers_[taken_++];
  if (buffer.size < size) {
    buffer = {};
    buffer = {std::make_unique_for_overwrite<std::byte[]>(size), size};
  }
  return buffer.bytes.get();
}

void Call::split(int64_t count, int64_t cost, Callback<int64_t, int64_t, int64_t> body) const {
  constexpr int64_t worth_a_thread = 16384;
  const int64_t grain = std::max<int64_t>(worth_a_thread / std::max<int64_t>(cost, 1), 1);
  sdk::parallel_for(args_.threads, count, grain, body);
}

}  // namespace samewise::reference
