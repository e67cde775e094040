// Cutting up the lines of a case file.
#pragma once

#include <fmt/format.h>

#include <samewise/onnx/definition.hpp>

namespace samewise::conformance::onnx_text {

using onnx::Names;

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... arguments) {
  throw Error(SW_INVALID_ARGUMENT, fmt::vformat(format.str, fmt::make_format_args(arguments...)));
}

inline bool has(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

std::string trimmed(std::string_view text);
// Trimmed, and with the empty ones. A separator between quotes does not count.
Names pieces(std::string_view text, std::string_view separator);
// Without the empty ones.
Names items(std::string_view text, std::string_view separator = " ");
// The trimmed text before and after the first separator. Without one, all is before.
std::pair<std::string, std::string> halves(std::string_view text, std::string_view separator);
// How many letters, digits and underscores the text starts with.
size_t name_length(std::string_view text);
// The line's first word and the rest. The word is empty if it is a node's result.
std::pair<std::string, std::string> keyword_and_rest(std::string_view line);
// The whole text as a number.
int64_t whole_number(std::string_view text);

}  // namespace samewise::conformance::onnx_text
