#pragma once

#include <cstdint>
#include <cstdlib>
#include <ranges>

namespace samewise::conformance {

// The first `usual` seeds, unless SAMEWISE_SEEDS is "COUNT" or "FIRST+COUNT".
inline auto seeds(uint64_t usual) {
  const char* setting = std::getenv("SAMEWISE_SEEDS");
  if (setting == nullptr) return std::views::iota(uint64_t{0}, usual);
  char* rest = nullptr;
  const uint64_t number = std::strtoull(setting, &rest, 10);
  if (*rest != '+') return std::views::iota(uint64_t{0}, number);
  return std::views::iota(number, number + uint64_t{std::strtoull(rest + 1, nullptr, 10)});
}

}  // namespace samewise::conformance
