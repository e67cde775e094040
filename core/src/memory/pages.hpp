#pragma once

#include <sys/mman.h>

#include <cstddef>

namespace samewise::core {

// Memory that is mapped from the system, and goes straight back to it.
class Pages {
 public:
  // The start of an open file, read-only; or for -1, zeros that can be written. After a failure the
  // data is null, and errno says why.
  Pages(int descriptor, size_t size) : size_(size) {
    const bool is_file = descriptor >= 0;
    void* address = mmap(nullptr, size, PROT_READ | (is_file ? 0 : PROT_WRITE),
                         MAP_PRIVATE | (is_file ? 0 : MAP_ANONYMOUS), descriptor, 0);
    if (address == MAP_FAILED) return;
    data_ = static_cast<std::byte*>(address);
    if (!is_file) madvise(address, size, MADV_HUGEPAGE);
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() {
    if (data_ != nullptr) munmap(data_, size_);
  }

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  size_t size_;
};

}  // namespace samewise::core
