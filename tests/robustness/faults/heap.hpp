// Replaces the allocators of the whole process, to count what is alive and to make them fail.
//
// operator new, posix_memalign, aligned_alloc and mmap can fail. Plain malloc is only counted:
// Samewise never calls it, and the C and OpenMP runtimes that do abort without it.
#pragma once

#include <cstdint>

namespace samewise::conformance::heap {

struct Live {
  int64_t blocks;
  int64_t mapped_bytes;
};
Live live();

// Of the allocations that are counted from now on, that at `index` fails, or the first after it
// that is not of a library in heap.cpp's list. With `all_later`, so does each that follows.
void plan_failure(int64_t index, bool all_later);
// The index of the first that did fail, or -1.
int64_t failed_index();
// Writes its stack to stderr.
void print_failure();

// Only allocations between `set_counting(true)` and `set_counting(false)` are counted, or fail.
void set_counting(bool is_on);

}  // namespace samewise::conformance::heap
