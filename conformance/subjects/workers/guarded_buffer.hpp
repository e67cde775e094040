// Memory between guard pages, and the fault handler that watches those pages.
#pragma once

#include <cstddef>
#include <functional>

#include "conformance/causes/cause.hpp"

namespace samewise::conformance {

enum class Role { input, output, workspace };

// What it means to touch the bytes beside a block.
CauseKey out_of_bounds_cause(Role role, bool is_write);

// Holds one block at a time, which ends where a guard page begins. Reads of the canaries
// before the block give garbage, and writes to them show afterwards.
class GuardedBuffer {
 public:
  GuardedBuffer();
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  std::byte* place(Role role, size_t size, size_t alignment);
  // Whether the canaries on both sides of the block are as `place` left them.
  bool is_intact() const;

  // The next access to the block waits, in whichever thread makes it, while `on_pause` runs.
  // That puts another run into the middle of this one, however the threads are scheduled.
  void arm(const std::function<void()>& on_pause);
  void disarm();

  // From now on, a touch of a guard page is reported to the suite, and ends the process.
  static void install_handler();

 private:
  friend struct FaultHandler;

  std::byte* pages_ = nullptr;  // Between the two guards.
  size_t capacity_ = 0;
  std::byte* block_ = nullptr;
  size_t size_ = 0;
  Role role_ = Role::input;
};

}  // namespace samewise::conformance
