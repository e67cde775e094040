#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "base/type.hpp"

namespace samewise::core {

// Plans offsets in one block of memory, for values that come and go in a known order.
class ArenaAllocator {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    const int64_t length = padded_length(bytes);
    if (length == 0) return 0;
    if (const auto fit = by_length_.lower_bound({length, 0}); fit != by_length_.end()) {
      const auto [room, offset] = *fit;
      remove_gap(offset, room);
      if (room > length) add_gap(offset + length, room - length);
      return offset;
    }
    const int64_t offset = take_gap_before(size_);
    size_ = checked_add(offset, length);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    int64_t end = offset + padded_length(bytes);
    if (const auto after = gaps_.find(end); after != gaps_.end()) {
      end += after->second;
      remove_gap(after->first, after->second);
    }
    const int64_t start = take_gap_before(offset);
    add_gap(start, end - start);
  }

 private:
  // Device libraries want more alignment than the host does.
  static int64_t padded_length(int64_t bytes) { return (bytes + 255) / 256 * 256; }

  // Removes the gap that ends at `end`, and gives its start; or `end`, if there is none.
  int64_t take_gap_before(int64_t end) {
    const auto after = gaps_.lower_bound(end);
    if (after == gaps_.begin()) return end;
    const auto [start, room] = *std::prev(after);
    if (start + room != end) return end;
    remove_gap(start, room);
    return start;
  }

  void add_gap(int64_t offset, int64_t length) {
    gaps_[offset] = length;
    by_length_.emplace(length, offset);
  }

  void remove_gap(int64_t offset, int64_t length) {
    gaps_.erase(offset);
    by_length_.erase({length, offset});
  }

  std::map<int64_t, int64_t> gaps_;                  // From offset to length.
  std::set<std::pair<int64_t, int64_t>> by_length_;  // Length and offset.
  int64_t size_ = 0;
};

}  // namespace samewise::core
