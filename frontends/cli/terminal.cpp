#include "terminal.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cstdio>
#include <stdexcept>

namespace samewise::cli {
namespace {

size_t width_of(const std::string& text) {
  return boost::locale::conv::utf_to_utf<char32_t>(text).size();
}

}  // namespace

void print_line(std::string_view text) {
  std::fputs((conformance::printable_lines(text) + '\n').c_str(), stdout);
}

void print_note(std::string_view text) {
  std::fflush(stdout);
  std::fputs((conformance::printable_message(text) + '\n').c_str(), stderr);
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
  return fmt::to_string(fmt::join(parts, separator));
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
