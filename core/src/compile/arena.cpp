#include "compile/arena.hpp"

#include "base/type.hpp"

namespace samewise::core {
namespace {

// Device libraries want more alignment than the host does.
int64_t padded_length(int64_t bytes) {
  constexpr int64_t step = 256;
  return (bytes + step - 1) / step * step;
}

}  // namespace

int64_t ArenaAllocator::take(int64_t bytes) {
  const int64_t length = padded_length(bytes);
  if (length == 0) return 0;
  if (const auto fit = by_length_.lower_bound({length, 0}); fit != by_length_.end()) {
    const auto [room, offset] = *fit;
    remove_gap(offset, room);
    if (room > length) add_gap(offset + length, room - length);
    return offset;
  }
  int64_t offset = size_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    offset = gaps_.rbegin()->first;
    remove_gap(offset, size_ - offset);
  }
  size_ = checked_add(offset, length);
  return offset;
}

void ArenaAllocator::give_back(int64_t offset, int64_t bytes) {
  int64_t length = padded_length(bytes);
  if (length == 0) return;
  if (const auto after = gaps_.find(offset + length); after != gaps_.end()) {
    length += after->second;
    remove_gap(after->first, after->second);
  }
  if (const auto after = gaps_.lower_bound(offset); after != gaps_.begin()) {
    const auto [start, room] = *std::prev(after);
    if (start + room == offset) {
      remove_gap(start, room);
      offset = start;
      length += room;
    }
  }
  add_gap(offset, length);
}

void ArenaAllocator::add_gap(int64_t offset, int64_t length) {
  gaps_[offset] = length;
  by_length_.emplace(length, offset);
}

void ArenaAllocator::remove_gap(int64_t offset, int64_t length) {
  gaps_.erase(offset);
  by_length_.erase({length, offset});
}

}  // namespace samewise::core
