// Giving a program's temporaries their offsets in its workspace, while it is compiled.
#pragma once

#include <algorithm>
#include <map>
#include <samewise/sdk/host.hpp>

namespace samewise::sdk {

// Take and give back in the order of the program's steps. Each block gets the lowest offset where
// it fits, so blocks whose lives do not overlap share memory, which is then likely to be in cache.
class WorkspacePlan {
 public:
  // Each offset is a multiple of `alignment`.
  explicit WorkspacePlan(int64_t alignment = SW_ALIGNMENT) : alignment_(alignment) {}

  int64_t take(int64_t bytes) {
    const int64_t length = padded(bytes);
    const auto gap = std::ranges::find_if(
        gaps_, [&](const auto& entry) { return entry.second - entry.first >= length; });
    if (gap == gaps_.end()) {
      throw Error(SW_BACKEND_ERROR, "the workspace would take more than 2^60 bytes");
    }
    auto rest = gaps_.extract(gap);
    const int64_t offset = std::exchange(rest.key(), rest.key() + length);
    if (rest.key() < rest.mapped()) gaps_.insert(std::move(rest));
    size_ = std::max(size_, offset + length);
    return offset;
  }

  // Once for each block, with the bytes that it was taken for.
  void give_back(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    int64_t end = offset + padded(bytes);
    if (const auto after = gaps_.extract(end)) end = after.mapped();
    const auto next = gaps_.lower_bound(offset);
    if (next != gaps_.begin() && std::prev(next)->second == offset) {
      std::prev(next)->second = end;
    } else {
      gaps_.emplace(offset, end);
    }
  }

  // The bytes that hold all blocks so far.
  int64_t size() const { return size_; }

 private:
  int64_t padded(int64_t bytes) const { return (bytes + alignment_ - 1) / alignment_ * alignment_; }

  int64_t alignment_;
  int64_t size_ = 0;
  std::map<int64_t, int64_t> gaps_ = {{0, int64_t{1} << 60}};  // From the first byte to the end.
};

}  // namespace samewise::sdk
