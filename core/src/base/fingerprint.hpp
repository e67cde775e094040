#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace samewise::core {

// A 64-bit hash, for the ids of constants that follow from their contents or their sources. Its
// top bit is set, which keeps it apart from the ids that come from a counter.
class Fingerprint {
 public:
  Fingerprint& add(uint64_t word) {
    // The finaliser of SplitMix64.
    uint64_t x = (state_ ^ word) + 0x9E3779B97F4A7C15U;
    x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27U)) * 0x94D049BB133111EBU;
    state_ = x ^ (x >> 31U);
    return *this;
  }

  // Any contiguous list of numbers or characters.
  template <class List>
  Fingerprint& add_list(const List& list) {
    add(list.size());
    for (const auto& item : list) {
      uint64_t word = 0;
      std::memcpy(&word, &item, sizeof item);
      add(word);
    }
    return *this;
  }

  uint64_t id() const { return state_ | uint64_t{1} << 63U; }

 private:
  uint64_t state_ = 0;
};

}  // namespace samewise::core
