// All that the commands show. No text from a file or a plugin reaches the terminal as a control
// code.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "conformance/reports/printable.hpp"

namespace samewise::cli {

using conformance::counted;
using conformance::printable;

// Each of these ends the line, and makes all but the newlines printable.
void print_line(std::string_view text = {});  // To stdout.
void print_note(std::string_view text);       // To stderr, as one message.
void print_error(std::string_view text);

// Throws if some of stdout could not be written.
void finish_output();

using Row = std::vector<std::string>;
// In aligned columns. A row's last cell takes what room it needs.
void print_table(const std::vector<Row>& rows);

std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ");

// Appears on stderr, if that is a terminal, once the work has taken a moment. It leaves no trace.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label) : label_(std::move(label)) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void update(uint64_t done, uint64_t total);
  void clear();

  // For CompileOptions and Stream, which must not outlive the bar.
  auto callback() {
    return [this](uint64_t done, uint64_t total) { return update(done, total), true; };
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  Clock::time_point next_draw_ = Clock::now() + std::chrono::milliseconds(300);
  bool is_shown_ = false;
};

}  // namespace samewise::cli
