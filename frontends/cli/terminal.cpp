#include "terminal.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <stdexcept>

namespace samewise::cli {
namespace {

// The length of the character that starts the text, or 0 if it must not be shown.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr uint32_t least[] = {0, 0, 0xA0, 0x800, 0x10000};
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  const bool is_character = code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  return code >= least[length] && is_character && !reorders ? length : 0;
}

std::string escaped(std::string_view text, bool keeps_newlines) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = keeps_newlines && text[0] == '\n' ? 1 : printable_length(text);
    if (length == 0) shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    shown += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

void write_line(std::FILE* stream, std::string_view text) {
  std::fputs((escaped(text, true) + '\n').c_str(), stream);
}

size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string printable(std::string_view text) { return escaped(text, false); }

void print_line(std::string_view text) { write_line(stdout, text); }

void print_note(std::string_view text) {
  std::fflush(stdout);
  write_line(stderr, text);
}

void print_error(std::string_view text) { print_note("samewise: " + std::string(text)); }

void finish_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw std::runtime_error("cannot write to standard output");
  }
}

void print_table(const std::vector<Row>& rows) {
  // One long name should not push every row off the screen.
  constexpr size_t widest = 48;
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      widths[i] = std::clamp(width_of(printable(row[i])), widths[i], widest);
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      line += cell + std::string(widths[i] - std::min(widths[i], width_of(cell)) + 2, ' ');
    }
    print_line(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) (text += i == 0 ? "" : separator) += parts[i];
  return text;
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void ProgressBar::update(uint64_t done, uint64_t total) {
  if (total == 0 || Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + std::chrono::milliseconds(100);
  if (isatty(STDERR_FILENO) == 0) return;
  constexpr int width = 30;
  const double share = std::min(static_cast<double>(done) / static_cast<double>(total), 1.0);
  fmt::print(stderr, "\r{} [{:<{}}] {:3.0f}%\x1b[K", printable(label_),
             std::string(static_cast<size_t>(share * width), '#'), width, share * 100);
  is_shown_ = true;
}

void ProgressBar::clear() {
  if (is_shown_) std::fputs("\r\x1b[K", stderr);
  is_shown_ = false;
}

}  // namespace samewise::cli
