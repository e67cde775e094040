#include "base/error.hpp"

#include <array>
#include <charconv>
#include <new>

namespace samewise::core {
namespace {

thread_local std::string stored_text;
thread_local const char* current_text = "";

}  // namespace

void append(std::string& text, double number) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

const char* last_error() noexcept { return current_text; }

sw_status set_last_error(sw_status status, const char* text) noexcept {
  if (text == nullptr || *text == '\0') {
    current_text = "";
    return status;
  }
  try {
    stored_text = text;
    current_text = stored_text.c_str();
  } catch (const std::bad_alloc&) {
    current_text = "out of host memory while reporting an error";
  }
  return status;
}

sw_status report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return set_last_error(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return set_last_error(SW_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    return set_last_error(SW_INTERNAL_ERROR, error.what());
  } catch (...) {
    return set_last_error(SW_INTERNAL_ERROR, "an exception of an unknown type");
  }
}

}  // namespace samewise::core
