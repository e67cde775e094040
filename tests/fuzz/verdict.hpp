// What counts as a finding, besides a crash or a sanitizer's report.
#pragma once

#include <samewise/cpp/error.hpp>

namespace samewise::fuzz {

[[noreturn]] void finding(std::string_view what);

inline void expect(bool holds, std::string_view otherwise) {
  if (!holds) finding(otherwise);
}

// A refusal has a message, and blames neither Samewise nor the reference.
void check_refusal(sw_status status, std::string_view message);

// False if the work refuses. Any exception but an Error, or a failed allocation, ends the process.
template <class Work>
bool succeeds(const Work& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    check_refusal(error.status(), error.message());
  } catch (const std::bad_alloc&) {
    check_refusal(SW_OUT_OF_MEMORY, "out of memory");
  }
  return false;
}

// While one lives, an allocation of more than these sizes fails.
class MemoryCap {
 public:
  // For a file whose content backs all that it takes. To pass this cap is a finding.
  MemoryCap();
  // For a program, which may rightly ask for any size. This keeps its runs short.
  MemoryCap(size_t tensor_bytes, size_t other_bytes);
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap();
};

}  // namespace samewise::fuzz
