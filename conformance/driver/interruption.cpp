#include "conformance/driver/interruption.hpp"

#include <utility>

namespace samewise::conformance {
namespace {

thread_local const std::function<bool()>* current_watch = nullptr;

}  // namespace

InterruptionWatch::InterruptionWatch(std::function<bool()> is_asked)
    : is_asked_(std::move(is_asked)), outer_(std::exchange(current_watch, &is_asked_)) {}

InterruptionWatch::~InterruptionWatch() { current_watch = outer_; }

bool is_interrupted() { return current_watch != nullptr && *current_watch && (*current_watch)(); }

void stop_if_interrupted() {
  if (is_interrupted()) throw Interrupted();
}

}  // namespace samewise::conformance
