// Reading the pointers, lists and size-prefixed structs that come from across the ABI.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include "base/error.hpp"

namespace samewise::core {

template <class T>
T& need(T* pointer, std::string_view what) {
  if (pointer == nullptr) invalid(what, " is null");
  return *pointer;
}

template <class T>
std::span<T> need_list(T* items, uint64_t count, std::string_view what) {
  if (items == nullptr && count > 0) invalid(what, " is null, but its count is ", count);
  return {items, count};
}

inline std::string_view text_or_empty(const char* text) { return text != nullptr ? text : ""; }

// A copy of an older, equal or newer struct, in which the fields that it lacks are zero.
template <class T>
T read_known_fields(const T* given, std::string_view what) {
  const uint64_t size = need(given, what).struct_size;
  constexpr uint64_t implausible = 1U << 16U;
  // Any other size would cut a field in two, and half of a pointer points anywhere.
  if (size == 0 || size % sizeof size != 0 || size >= implausible) {
    invalid("the struct_size of ", what, " is ", size, "; set it to the struct's size");
  }
  T copy{};
  std::memcpy(&copy, given, std::min<uint64_t>(size, sizeof(T)));
  copy.struct_size = sizeof(T);
  return copy;
}

// For a request: refuses an unknown field that a newer frontend has set, since ignoring it would
// change the meaning.
template <class T>
T read_struct(const T* given, std::string_view what) {
  const T copy = read_known_fields(given, what);
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  for (uint64_t i = sizeof(T); i < given->struct_size; ++i) {
    if (bytes[i] != 0) invalid(what, " sets a field that came after this release of Samewise");
  }
  return copy;
}

// For a struct whose absence means all zeros.
template <class T>
T read_optional_struct(const T* given, std::string_view what) {
  return given != nullptr ? read_struct(given, what) : T{};
}

// Fills as much of the caller's struct as it has room for.
template <class T>
void write_struct(T* to, T value) {
  value.struct_size = to->struct_size;
  std::memcpy(to, &value, std::min<uint64_t>(to->struct_size, sizeof(T)));
}

}  // namespace samewise::core
