#pragma once

#include <cstddef>
#include <memory>

#include "plugins/device.hpp"

namespace samewise::core {

// Bytes in the host's memory, or in a device's own. Its address is never null, once it is made.
class Buffer {
 public:
  Buffer() = default;
  // `device` is null for the host.
  Buffer(int64_t size, Device* device);

  std::byte* data() const { return data_.get(); }
  bool holds(int64_t size) const { return data_ != nullptr && size <= size_; }

  // Frees the memory once the work now on a stream of its device is done.
  void free_after(void* stream) noexcept {
    if (data_) data_.get_deleter()(data_.release(), stream);
  }

 private:
  struct Free {
    Ref<Device> device;
    void operator()(std::byte* data, void* stream = nullptr) const noexcept;
  };

  std::unique_ptr<std::byte, Free> data_;
  int64_t size_ = 0;
};

}  // namespace samewise::core
