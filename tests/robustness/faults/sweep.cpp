#include "tests/robustness/faults/sweep.hpp"

#include <catch2/catch_test_macros.hpp>
#include <cstdio>

#include "tests/robustness/faults/heap.hpp"

namespace samewise::conformance {
namespace {

struct Counting {
  Counting() { heap::set_counting(heap::failed_index() < 0); }
  Counting(const Counting&) = delete;
  ~Counting() { heap::set_counting(false); }
};

// For an exception that meets a noexcept function, a destructor or an OpenMP region.
[[noreturn]] void terminate_with_stack() {
  heap::set_counting(false);
  std::fputs("std::terminate was called after this allocation had failed:\n", stderr);
  heap::print_failure();
  std::abort();
}

// Gives the number of allocations that failed, or -1 after a fault.
int64_t sweep(const std::function<void()>& work, bool all_later) {
  int64_t count = 0;
  for (int64_t index = 0;; index = heap::failed_index() + 1, ++count) {
    try {
      const auto once = [&] {
        heap::plan_failure(index, all_later);
        work();
      };
      require(!leaks(once), "memory is leaked");
    } catch (const std::exception& error) {
      heap::print_failure();
      FAIL_CHECK("after allocation " << heap::failed_index()
                                     << (all_later ? " and all later ones: " : ": ")
                                     << error.what());
      return -1;
    }
    if (heap::failed_index() < 0) return count;
  }
}

}  // namespace

void may_fail(const std::function<void()>& call) {
  try {
    const Counting counting;
    return call();
  } catch (const std::bad_alloc&) {
    require(heap::failed_index() >= 0, "bad_alloc was thrown with memory to spare");
  } catch (const Error& error) {
    if (error.status() != SW_OUT_OF_MEMORY) throw;
  }
  call();
}

void may_fail(const std::function<sw_status()>& call, const std::function<bool()>& is_untouched) {
  sw_status status = SW_OK;
  {
    const Counting counting;
    status = call();
  }
  if (status != SW_OUT_OF_MEMORY) return check(status);
  require(std::string_view(sw_last_error()).find("memory") != std::string_view::npos,
          std::string("the message is: ") + sw_last_error());
  require(is_untouched(), "a call that failed has left a trace");
  check(call());
}

bool leaks(const std::function<void()>& work) {
  for (int turn = 0; turn < 4; ++turn) {
    const heap::Live before = heap::live();
    work();
    const heap::Live after = heap::live();
    if (after.blocks <= before.blocks && after.mapped_bytes <= before.mapped_bytes) return false;
  }
  return true;
}

void fail_each_allocation(const std::string& name, const std::function<void()>& work) {
  INFO(name);
  const std::terminate_handler before = std::set_terminate(terminate_with_stack);
  const int64_t count = sweep(work, false);
  if (count >= 0) sweep(work, true);
  std::set_terminate(before);
  std::printf("%s: %lld allocations\n", name.c_str(), static_cast<long long>(count));
  CHECK(count != 0);
}

}  // namespace samewise::conformance
