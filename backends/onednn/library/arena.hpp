// Memory for packed weights.
#pragma once

#include <cstddef>
#include <memory>

namespace samewise::onednn {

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
