// Raising errors, and saying where they happened.
#pragma once

#include <fmt/format.h>

#include <samewise/cpp/tensor.hpp>

namespace samewise::onnx {

[[noreturn]] void raise(sw_status status, fmt::string_view format, fmt::format_args arguments);

// The input breaks a rule.
template <class... Args>
[[noreturn]] void invalid(fmt::format_string<Args...> format, Args&&... arguments) {
  raise(SW_INVALID_ARGUMENT, format.str, fmt::make_format_args(arguments...));
}

// The input is valid, but Samewise has no way to express it.
template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... arguments) {
  raise(SW_DECLINED, format.str, fmt::make_format_args(arguments...));
}

using samewise::detail::within;

// "[1, 2, 3]".
std::string list_text(const Ints& numbers);

// These throw where the result would overflow. The last also refuses a negative size.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);
int64_t checked_bytes(sw_dtype dtype, const Shape& shape);

}  // namespace samewise::onnx
