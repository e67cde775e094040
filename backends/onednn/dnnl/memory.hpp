// Memory outside the workspace: what a stream keeps, and weights.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <new>

namespace samewise::onednn {

constexpr size_t huge_page = size_t{2} << 20;

class AlignedMemory {
 public:
  // At least `size` bytes of garbage. It allocates only to grow.
  std::byte* reserve(size_t size) {
    if (size <= size_) return data_.get();
    *this = {};
    // Huge pages take far fewer faults to fill, and fewer TLB misses to stream through.
    void* memory = nullptr;
    if (posix_memalign(&memory, size >= huge_page ? huge_page : 64, size) != 0) {
      throw std::bad_alloc();
    }
    if (size >= huge_page) madvise(memory, size / huge_page * huge_page, MADV_HUGEPAGE);
    data_.reset(static_cast<std::byte*>(memory));
    size_ = size;
    return data_.get();
  }

 private:
  struct Free {
    void operator()(std::byte* memory) const { std::free(memory); }
  };

  std::unique_ptr<std::byte, Free> data_;
  size_t size_ = 0;
};

// Lays weights side by side in huge pages, which take far fewer faults to fill, and fewer TLB
// misses to stream through. Most weights are too small to fill one alone.
class WeightArena {
 public:
  // Aligned to a cache line.
  std::shared_ptr<std::byte> allocate(size_t size);

 private:
  std::weak_ptr<std::byte> chunk_;
  size_t used_ = 0, size_ = 0;
};

}  // namespace samewise::onednn
