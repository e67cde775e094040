#include "choices.hpp"

#include <cmath>

namespace samewise::fuzz {

uint8_t Choices::byte() {
  if (is_seeded_) {
    // SplitMix64.
    uint64_t z = state_ += 0x9E3779B97F4A7C15U;
    z = (z ^ (z >> 30U)) * 0xBF58476D1CE4E5B9U;
    return ((z ^ (z >> 27U)) * 0x94D049BB133111EBU) >> 56U;
  }
  if (rest_.empty()) return 0;
  const uint8_t first = rest_[0];
  rest_ = rest_.subspan(1);
  return first;
}

size_t Choices::below(size_t count) {
  if (count <= 1) return 0;
  size_t number = 0;
  for (size_t left = count - 1; left > 0; left >>= 8U) number = number << 8U | byte();
  return number % count;
}

int64_t Choices::wild_integer() {
  const size_t power = one_in(3) ? below(64) : of({0, 1, 4, 31, 32, 40, 53, 54, 56, 62, 63, 63});
  const uint64_t near = (uint64_t{1} << power) + of({0, -1, 1});
  return static_cast<int64_t>(one_in(4) ? -near : near);
}

double Choices::wild_real() {
  if (one_in(3)) return static_cast<double>(wild_integer());
  const double size = of(
      {0.0, 0.5, 0.999999, 1e-7, 1e-30, 1e-45, 5e-324, 1e7, 3e38, 1e308, HUGE_VAL, std::nan("")});
  return one_in(4) ? -size : size;
}

}  // namespace samewise::fuzz
