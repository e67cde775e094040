// Decisions, read from an input's bytes or drawn from a seed.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <span>

namespace samewise::fuzz {

// Past the end of the bytes each choice is the first, or the tame one.
class Choices {
 public:
  explicit Choices(std::span<const uint8_t> bytes) : rest_(bytes) {}
  explicit Choices(uint64_t seed) : state_(seed), is_seeded_(true) {}

  bool is_spent() const { return !is_seeded_ && rest_.empty(); }
  uint8_t byte();
  // 0 if the count is.
  size_t below(size_t count);
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(below(high - low + 1));
  }
  bool one_in(size_t count) { return below(count) == count - 1; }

  // At or next to a power of two or an end of the range, of either sign.
  int64_t wild_integer();
  double wild_real();

  template <class T>
  T of(std::initializer_list<T> list) {
    return std::data(list)[below(list.size())];
  }
  // The list is not empty.
  template <class List>
  decltype(auto) among(List& list) {
    return *std::next(std::begin(list), below(std::size(list)));
  }

 private:
  std::span<const uint8_t> rest_;
  uint64_t state_ = 0;
  bool is_seeded_ = false;
};

}  // namespace samewise::fuzz
