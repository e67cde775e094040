// Shapes, strides and lists of axes.
#pragma once

#include <samewise/types.h>

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>

namespace samewise::sdk {

using Sizes = std::span<const int64_t>;

// One number for each axis. It never allocates: a decoder compiles at each token, and with
// std::vector most of that time goes into malloc and free.
class Ints {
 public:
  // A plan may split axes, so there is room for more than a tensor has.
  static constexpr size_t capacity = SW_MAX_RANK + 2;

  Ints() = default;
  explicit Ints(size_t count, int64_t value = 0) {
    while (size_ < count) push_back(value);
  }
  Ints(Sizes list) {
    for (const int64_t entry : list) push_back(entry);
  }
  Ints(std::initializer_list<int64_t> list) : Ints(Sizes(list)) {}

  size_t size() const { return size_; }
  int64_t* begin() { return entries_.data(); }
  int64_t* end() { return begin() + size_; }
  const int64_t* begin() const { return entries_.data(); }
  const int64_t* end() const { return begin() + size_; }
  int64_t& operator[](size_t index) { return entries_[index]; }
  int64_t operator[](size_t index) const { return entries_[index]; }
  int64_t& back() { return end()[-1]; }
  int64_t back() const { return end()[-1]; }
  bool contains(int64_t value) const { return std::find(begin(), end(), value) != end(); }

  void push_back(int64_t value) {
    if (size_ == capacity) throw std::length_error("a list of axes is too long");
    entries_[size_++] = value;
  }
  void insert(size_t index, int64_t value) {
    push_back(value);
    std::rotate(begin() + index, end() - 1, end());
  }

  auto operator<=>(const Ints&) const = default;

 private:
  std::array<int64_t, capacity> entries_{};  // Zeros from `size_` on.
  size_t size_ = 0;
};

// begin, begin + 1, ..., end - 1
inline Ints axis_range(int64_t begin, int64_t end) {
  Ints axes;
  while (begin < end) axes.push_back(begin++);
  return axes;
}

// list[indices[0]], list[indices[1]], ...
inline Ints picked(const Ints& list, const Ints& indices) {
  Ints result;
  for (const int64_t index : indices) result.push_back(list[index]);
  return result;
}

inline Ints joined(Ints first, const Ints& second) {
  for (const int64_t entry : second) first.push_back(entry);
  return first;
}

inline Ints without(const Ints& list, const Ints& removed) {
  Ints result;
  for (const int64_t entry : list) {
    if (!removed.contains(entry)) result.push_back(entry);
  }
  return result;
}

inline Ints moved_last(const Ints& list, const Ints& last) {
  return joined(without(list, last), last);
}

inline Ints inverse(const Ints& permutation) {
  Ints result(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) result[permutation[i]] = i;
  return result;
}

}  // namespace samewise::sdk
