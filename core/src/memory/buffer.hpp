#pragma once

#include <cstddef>

#include "plugins/device.hpp"

namespace samewise::core {

// Bytes in the host's memory, or in a device's own. Its address is never null, once it is made.
class Buffer {
 public:
  Buffer() = default;
  // `device` is null for the host.
  Buffer(int64_t size, Device* device);
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer(std::move(other)).swap(*this);
    return *this;
  }
  ~Buffer() { free_after(nullptr); }

  std::byte* data() const { return data_; }
  bool holds(int64_t size) const { return data_ != nullptr && size <= size_; }

  // Frees the memory once the work now on a stream of its device is done.
  void free_after(void* stream) noexcept;

 private:
  void swap(Buffer& other) noexcept;

  std::byte* data_ = nullptr;
  int64_t size_ = 0;
  Ref<Device> device_;
};

}  // namespace samewise::core
