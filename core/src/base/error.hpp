// Errors inside core are exceptions. They become statuses at the ABI.
#pragma once

#include <samewise/types.h>

#include <concepts>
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

void append(std::string& text, std::string_view piece);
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
