#pragma once

#include <algorithm>

#include "memory/tensor.hpp"

namespace samewise::core {

// What a stream holds for one device, or for the host: its memory and its backend stream.
struct DeviceQueue {
  Buffer arena;
  Buffer workspace;
  // Tensors in this memory that enqueued work may still touch, sorted by address.
  std::vector<Ref<Tensor>> in_use;
  // Whether enqueued copies may still touch host memory.
  bool touches_host = false;
  // Declared last, so that it waits for its work before the memory above is freed.
  std::optional<DeviceStream> stream;

  Device* memory() const { return stream ? memory_of(&stream->device()) : nullptr; }

  // Waits, but keeps `in_use`: for the middle of a run.
  void drain() {
    if (memory() == nullptr) return;
    touches_host = false;
    stream->wait();
  }

  void wait() {
    drain();
    in_use.clear();
  }

  void reserve(Buffer& buffer, int64_t bytes) {
    if (buffer.holds(bytes)) return;
    // The old block goes first, so that the two never need room together.
    buffer.free_after(memory() != nullptr ? stream->state() : nullptr);
    buffer = Buffer(bytes, memory());
  }

  void hold(Tensor& tensor) {
    const auto place = std::ranges::lower_bound(in_use, &tensor, {}, &Ref<Tensor>::get);
    if (place == in_use.end() || place->get() != &tensor) in_use.emplace(place, &tensor);
  }

  bool holds(const Tensor& tensor) const {
    return std::ranges::binary_search(in_use, const_cast<Tensor*>(&tensor), {}, &Ref<Tensor>::get);
  }

  // A loop that feeds each run's outputs to the next may never wait. A tensor that it has released
  // is freed in the stream's order; memory that is not core's own, or that another stream holds
  // too, needs a wait. `ports` is how many inputs and outputs the next run has.
  void free_released(size_t ports) {
    constexpr size_t most_spare_tensors = 16;
    std::erase_if(in_use, [&](const Ref<Tensor>& tensor) {
      if (!tensor->is_unique() || tensor->buffer().data() == nullptr) return false;
      tensor->buffer().free_after(stream->state());
      return true;
    });
    if (in_use.size() > 2 * ports + most_spare_tensors) wait();
  }
};

}  // namespace samewise::core
