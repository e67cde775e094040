// Stopping long work when the user asks, wherever it waits or computes.
#pragma once

#include <exception>
#include <functional>

namespace samewise::conformance {

// No Error, so nothing takes it for the failure of a subject.
struct Interrupted : std::exception {
  const char* what() const noexcept override { return "interrupted"; }
};

// While it lives, this thread's work asks `is_asked` often. Once that is true it must stay so.
class InterruptionWatch {
 public:
  explicit InterruptionWatch(std::function<bool()> is_asked);
  InterruptionWatch(const InterruptionWatch&) = delete;
  InterruptionWatch& operator=(const InterruptionWatch&) = delete;
  ~InterruptionWatch();

 private:
  std::function<bool()> is_asked_;
  const std::function<bool()>* outer_;
};

bool is_interrupted();
// Throws Interrupted.
void stop_if_interrupted();

}  // namespace samewise::conformance
