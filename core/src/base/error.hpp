// Errors inside core are exceptions. They become statuses at the ABI.
#pragma once

#include <samewise/types.h>

#include <concepts>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace samewise::core {

class Error : public std::runtime_error {
 public:
  Error(sw_status status, const std::string& text) : std::runtime_error(text), status_(status) {}
  sw_status status() const { return status_; }

 private:
  sw_status status_;
};

inline void append(std::string& text, std::string_view piece) { text += piece; }
void append(std::string& text, double number);
template <std::integral T>
void append(std::string& text, T number) {
  text += std::to_string(number);
}

template <class... Pieces>
std::string join(const Pieces&... pieces) {
  std::string text;
  (append(text, pieces), ...);
  return text;
}

// The text of each item, with the separator between them.
template <class List, class Text = std::identity>
std::string separated(const List& list, std::string_view separator, Text text_of = {}) {
  std::string text;
  for (const auto& item : list)
    text += join(text.empty() ? "" : separator, std::invoke(text_of, item));
  return text;
}

// "1 input", or "2 inputs".
inline std::string counted(uint64_t count, std::string_view noun) {
  return join(count, " ", noun, count == 1 ? "" : "s");
}

template <class... Pieces>
[[noreturn, gnu::cold]] void fail(sw_status status, const Pieces&... pieces) {
  throw Error(status, join(pieces...));
}

template <class... Pieces>
[[noreturn, gnu::cold]] void invalid(const Pieces&... pieces) {
  fail(SW_INVALID_ARGUMENT, pieces...);
}

// The calling thread's latest error text, which plugins set too.
const char* last_error() noexcept;
sw_status set_last_error(sw_status status, const char* text) noexcept;

// Turns the exception that is being handled into a status and the thread's error text.
sw_status report_exception() noexcept;

template <class Body>
sw_status guarded(Body&& body) noexcept {
  try {
    body();
    return SW_OK;
  } catch (...) {
    return report_exception();
  }
}

}  // namespace samewise::core
