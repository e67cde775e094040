// Stopping long work when the user asks, wherever it waits or computes.
#pragma once

#include <exception>
#include <functional>
#include <utility>

namespace samewise::conformance {

// No Error, so nothing takes it for the failure of a subject.
struct Interrupted : std::exception {
  const char* what() const noexcept override { return "interrupted"; }
};

inline thread_local const std::function<bool()>* interruption_test = nullptr;

// While it lives, this thread's work asks `is_asked` often. Once that is true it must stay so.
class InterruptionWatch {
 public:
  explicit InterruptionWatch(std::function<bool()> is_asked) : is_asked_(std::move(is_asked)) {}
  InterruptionWatch(const InterruptionWatch&) = delete;
  InterruptionWatch& operator=(const InterruptionWatch&) = delete;
  ~InterruptionWatch() { interruption_test = outer_; }

 private:
  std::function<bool()> is_asked_;
  const std::function<bool()>* outer_ = std::exchange(interruption_test, &is_asked_);
};

inline bool is_interrupted() {
  return interruption_test != nullptr && *interruption_test && (*interruption_test)();
}

inline void stop_if_interrupted() {
  if (is_interrupted()) throw Interrupted();
}

}  // namespace samewise::conformance
