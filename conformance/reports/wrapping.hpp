// Fitting text into the columns of a terminal. All results are printable.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace samewise::conformance {

// Of printable text. A character that may be wide counts as two.
size_t columns_of(std::string_view text);

// It ends in "..." if it was too long.
std::string clipped(std::string_view text, size_t columns);

// Broken at spaces, with further lines indented. Past `most_lines`, it is clipped.
std::vector<std::string> wrapped(std::string_view text, size_t columns,
                                 size_t most_lines = SIZE_MAX);

// A label and a shell command, in lines that are continued so that they can be pasted.
std::vector<std::string> wrapped_command(const std::string& label, std::string_view command,
                                         size_t columns);

}  // namespace samewise::conformance
