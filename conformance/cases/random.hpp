// Seeded numbers that are the same on every machine, unlike those of <random>'s distributions.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>
#include <utility>
#include <vector>

namespace samewise::conformance {

// SplitMix64.
class Random {
 public:
  // Each name has its own sequence, so a case does not depend on which others are run.
  Random(uint64_t seed, std::string_view name) : state_(seed) {
    for (const char letter : name) state_ = bits() ^ static_cast<unsigned char>(letter);
  }

  uint64_t bits() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15U;
    z = (z ^ (z >> 30U)) * 0xBF58476D1CE4E5B9U;
    z = (z ^ (z >> 27U)) * 0x94D049BB133111EBU;
    return z ^ (z >> 31U);
  }

  // Both ends are included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(bits() % static_cast<uint64_t>(high - low + 1));
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  double sign() { return one_in(2) ? -1 : 1; }

  double uniform(double low = 0, double high = 1) {
    return low + (high - low) * (static_cast<double>(bits() >> 11U) * 0x1p-53);
  }

  // Near enough to a standard normal, and it needs no logarithm. It stays within 3.5.
  double bell() {
    const uint64_t word = bits();
    double sum = uniform();
    for (unsigned shift = 0; shift < 63; shift += 21) {
      sum += static_cast<double>((word >> shift) & 0x1FFFFFU) * 0x1p-21;
    }
    return (sum - 2) * std::numbers::sqrt3;
  }

  template <class T>
  T pick(const std::vector<T>& list) {
    return list[between(0, static_cast<int64_t>(list.size()) - 1)];
  }

  template <class T>
  void shuffle(std::vector<T>& list) {
    for (size_t i = list.size(); i > 1; --i) std::swap(list[i - 1], list[bits() % i]);
  }

 private:
  uint64_t state_;
};

}  // namespace samewise::conformance
