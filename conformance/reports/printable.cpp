#include "conformance/reports/printable.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/locale/utf.hpp>

namespace samewise::conformance {
namespace {

namespace utf = boost::locale::utf;

bool must_be_escaped(char32_t code) {
  const bool is_control = code < 0x20 || (code >= 0x7F && code < 0xA0);
  const bool reorders = code == 0x61C || code == 0x200E || code == 0x200F ||
                        (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  const bool breaks_xml = code == 0xFFFE || code == 0xFFFF;
  return is_control || reorders || breaks_xml;
}

std::string with_escapes(std::string_view text, bool keeps_newlines) {
  std::string shown;
  while (!text.empty()) {
    const char* next = text.begin();
    const char32_t code = utf::utf_traits<char>::decode(next, text.end());
    const size_t length = next - text.begin();
    const bool stays = utf::is_valid_codepoint(code) &&
                       (!must_be_escaped(code) || (keeps_newlines && code == '\n'));
    if (stays) {
      shown += text.substr(0, length);
    } else {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(stays ? length : 1);
  }
  return shown;
}

}  // namespace

std::string printable(std::string_view text) { return with_escapes(text, false); }

std::string printable_lines(std::string_view text) { return with_escapes(text, true); }

std::string printable_message(std::string_view text) {
  std::string shown;
  bool is_quoted = false;
  for (;;) {
    const std::string_view line = text.substr(0, text.find('\n'));
    shown += printable(line);
    if (line.size() == text.size()) return shown;
    text.remove_prefix(line.size() + 1);
    if (std::ranges::count(line, '"') % 2 != 0) is_quoted = !is_quoted;
    shown += is_quoted ? "\\x0a" : text.starts_with("  ") ? "\n" : "\n  ";
  }
}

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable_lines(text)) {
    switch (c) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      case '\'': result += "&#39;"; break;
      default: result += c;
    }
  }
  return result;
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string shell_quoted(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+./:,=@").find(letter) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  // The command must still work once it has been printed, and bash reads the same escapes.
  if (printable(text) != text) {
    std::string inner;
    for (const char letter : text)
      (inner += letter == '\'' || letter == '\\' ? "\\" : "") += letter;
    return "$'" + printable(inner) + "'";
  }
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

}  // namespace samewise::conformance
