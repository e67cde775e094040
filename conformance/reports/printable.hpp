// Showing text that came from a model, a plugin or a file.
#pragma once

#include <string>
#include <string_view>

namespace samewise::conformance {

// Control codes, newlines, marks that reorder text and broken UTF-8 become escapes such as \x1b.
std::string printable(std::string_view text);

// The same, but it keeps newlines.
std::string printable_lines(std::string_view text);

// For an error, which may have several lines. A newline between quotes is in a name, and becomes an
// escape. After any other the line is indented, so no name can pose as another message.
std::string printable_message(std::string_view text);

// Any bytes as text in HTML or XML, in an element or in a quoted attribute. What XML cannot hold,
// or would reorder the text around it, is shown as on the terminal.
std::string escaped(std::string_view text);

// "1 node", "2 nodes".
std::string counted(size_t count, std::string_view noun);

// The text as one word of a shell command.
std::string shell_quoted(const std::string& text);

}  // namespace samewise::conformance
