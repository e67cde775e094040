// Runs a piece of work once for each of its allocations, and fails that one.
#pragma once

#include <functional>
#include <samewise/samewise.hpp>

namespace samewise::conformance {

// In place of Catch2's checks, which allocate.
inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

// Only allocations inside these two can fail. A call that fails must say that it is out of memory,
// and is then made again with memory to spare. `is_untouched` is asked in between.
void may_fail(const std::function<void()>& call);
void may_fail(const std::function<sw_status()>& call, const std::function<bool()>& is_untouched);

// `work` frees all that it makes, and throws if a result is wrong. It is run with each allocation
// failing alone, and with all failing from there on. Prints how many there were.
void fail_each_allocation(const std::string& name, const std::function<void()>& work);

// Whether the work leaves blocks or mappings behind each time, and not only fills a cache.
bool leaks(const std::function<void()>& work);

}  // namespace samewise::conformance
