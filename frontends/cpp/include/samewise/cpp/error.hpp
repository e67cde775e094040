// Statuses as exceptions, and C handles as shared pointers.
#pragma once

#include <samewise/samewise.h>

#include <memory>
#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace samewise {

using Where = std::source_location;

class Error : public std::runtime_error {
 public:
  Error(sw_status status, const std::string& message)
      : std::runtime_error(message), status_(status), length_(message.size()) {}
  // what() ends with the caller's file and line.
  Error(sw_status status, const std::string& message, const Where& where)
      : std::runtime_error(message + "\n  at " + where.file_name() + ":" +
                           std::to_string(where.line())),
        status_(status),
        length_(message.size()),
        where_(where) {}

  sw_status status() const { return status_; }
  // what(), without the source line.
  std::string_view message() const { return {what(), length_}; }
  // Line 0 if there is none.
  const Where& where() const { return where_; }

 private:
  sw_status status_;
  size_t length_;
  Where where_;
};

inline void check(sw_status status) {
  if (status != SW_OK) throw Error(status, sw_last_error());
}

inline void check(sw_status status, const Where& where) {
  if (status != SW_OK) throw Error(status, sw_last_error(), where);
}

namespace detail {

// Puts the place before the message of any error that `work` throws. The line of our own source
// is dropped, since it means nothing to the owner of a file.
template <class Work>
auto within(const std::string& place, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.status(), place + ": " + std::string(error.message()));
  }
}

template <class T, void (*Release)(T*)>
class Handle {
 public:
  T* get() const { return pointer_.get(); }
  explicit operator bool() const { return pointer_ != nullptr; }

 protected:
  void own(T* owned) { pointer_ = std::shared_ptr<T>(owned, Release); }

 private:
  std::shared_ptr<T> pointer_;
};

}  // namespace detail
}  // namespace samewise
