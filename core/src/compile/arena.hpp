#pragma once

#include <cstdint>
#include <map>
#include <set>

namespace samewise::core {

// Plans offsets in one block of memory, for values that come and go in a known order.
class ArenaAllocator {
 public:
  int64_t take(int64_t bytes);
  void give_back(int64_t offset, int64_t bytes);
  int64_t size() const { return size_; }

 private:
  void add_gap(int64_t offset, int64_t length);
  void remove_gap(int64_t offset, int64_t length);

  std::map<int64_t, int64_t> gaps_;                  // From offset to length.
  std::set<std::pair<int64_t, int64_t>> by_length_;  // Length and offset.
  int64_t size_ = 0;
};

}  // namespace samewise::core
