#include "conformance/reports/wrapping.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "conformance/reports/printable.hpp"

namespace samewise::conformance {
namespace {

constexpr std::string_view hanging_indent = "    ";

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80; }

// By a character's first byte in UTF-8. The wide ones start at U+1100.
size_t columns_of_byte(char byte) {
  return continues_character(byte) ? 0 : static_cast<unsigned char>(byte) >= 0xE1 ? 2 : 1;
}

// The bytes of the longest start that fits.
size_t fitting_bytes(std::string_view text, size_t columns) {
  size_t end = 0;
  for (size_t used = 0; end < text.size(); ++end) {
    used += columns_of_byte(text[end]);
    if (used > columns) break;
  }
  return end;
}

// The last space, or better that between two clauses, unless it leaves most of the line empty.
std::optional<size_t> best_break(std::string_view line) {
  for (const std::string_view mark : {"; ", " gave ", ": ", ", "}) {
    const size_t place = line.rfind(mark);
    const size_t least = mark == ", " ? line.size() * 3 / 4 : line.size() / 2;
    if (place != line.npos && place > least) return place + mark.find(' ');
  }
  const size_t space = line.rfind(' ');
  return space != line.npos && space > line.size() / 4 ? std::optional(space) : std::nullopt;
}

// The bytes of a character, an escape or an opening $', which no break may part.
size_t shell_unit(std::string_view text, std::string_view quote) {
  if (quote == "$'" && text.starts_with("\\x")) return 4;
  size_t end =
      (quote != "'" && text[0] == '\\') || (quote.empty() && text.starts_with("$'")) ? 2 : 1;
  while (end < text.size() && continues_character(text[end])) ++end;
  return end;
}

}  // namespace

size_t columns_of(std::string_view text) {
  size_t columns = 0;
  for (const char byte : text) columns += columns_of_byte(byte);
  return columns;
}

std::string clipped(std::string_view text, size_t columns) {
  std::string shown = printable(text);
  if (columns_of(shown) <= columns) return shown;
  return shown.substr(0, fitting_bytes(shown, std::max<size_t>(columns, 3) - 3)) + "...";
}

std::vector<std::string> wrapped(std::string_view text, size_t columns, size_t most_lines) {
  const std::string shown = printable(text);
  std::vector<std::string> lines;
  for (std::string_view rest = shown; !rest.empty();) {
    const std::string indent(lines.empty() ? "" : hanging_indent);
    size_t end = fitting_bytes(rest, columns - indent.size());
    if (end == rest.size() || lines.size() + 1 >= most_lines) {
      lines.push_back(clipped(indent + std::string(rest), columns));
      break;
    }
    end = best_break(rest.substr(0, end + 1)).value_or(end);
    lines.push_back(indent + std::string(rest.substr(0, end)));
    rest.remove_prefix(std::min(rest.find_first_not_of(' ', end), rest.size()));
  }
  return lines;
}

std::vector<std::string> wrapped_command(const std::string& label, std::string_view command,
                                         size_t columns) {
  const std::string shown = printable(command);
  if (columns_of(label + shown) <= columns) return {label + shown};
  std::vector<std::string> lines = {label};
  std::string_view quote;            // The one that is open.
  size_t space = std::string::npos;  // Between two words of the last line; best before a flag.
  for (std::string_view rest = shown; !rest.empty();) {
    const std::string_view unit = rest.substr(0, shell_unit(rest, quote));
    while (columns_of(lines.back()) + columns_of(unit) + 2 > columns) {
      if (space == std::string::npos) {
        lines.back() += quote.empty() ? "\\" : "'\\";
        lines.emplace_back(quote);
        break;
      }
      const std::string tail = lines.back().substr(space + 1);
      lines.back().replace(std::exchange(space, std::string::npos), std::string::npos, " \\");
      lines.push_back(std::string(hanging_indent) + tail);
    }
    if (quote.empty() && unit == " " && (space == std::string::npos || rest.starts_with(" --")))
      space = lines.back().size();
    lines.back() += unit;
    if (unit == "'" || unit == "$'") quote = quote.empty() ? unit : std::string_view();
    rest.remove_prefix(unit.size());
  }
  return lines;
}

}  // namespace samewise::conformance
