#include "tests/robustness/faults/heap.hpp"

#include <execinfo.h>
#include <link.h>
#include <malloc.h>
#include <samewise/types.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <new>
#include <span>

#ifdef HAS_SIMULATED_GPU
#include "simulator/simulator.hpp"
#endif

extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* memory);
}

namespace samewise::conformance::heap {
namespace {

// oneDNN crashes on a failed allocation of its own. The other two allocate only while a library
// starts, which is not repeated.
constexpr std::array spared_libraries = {"libdnnl", "libopenblas", "ld-linux"};
// Our own code runs inside these, so only what they allocate themselves is spared.
constexpr std::array spared_runtimes = {"libgomp", "libomp"};

std::atomic<int64_t> blocks = 0;
std::atomic<int64_t> mapped_bytes = 0;
std::atomic<bool> is_counting = false;
std::atomic<int64_t> counted = 0;
std::atomic<int64_t> failed = -1;
int64_t first_to_fail = 0;
bool fails_all_later = false;
std::array<void*, 64> failed_stack;
int failed_depth = 0;

bool is_in_any(std::span<const char* const> names, std::span<void* const> addresses) {
  auto holds_one = [&](const dl_phdr_info& module) {
    const auto names_it = [&](const char* name) { return std::strstr(module.dlpi_name, name); };
    if (std::ranges::none_of(names, names_it)) return false;
    for (const ElfW(Phdr) & segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
      for (void* address : addresses) {
        const auto offset = reinterpret_cast<uintptr_t>(address) - module.dlpi_addr;
        if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) return true;
      }
    }
    return false;
  };
  const auto visit = [](dl_phdr_info* module, size_t, void* test) {
    return (*static_cast<decltype(holds_one)*>(test))(*module) ? 1 : 0;
  };
  return dl_iterate_phdr(visit, &holds_one) != 0;
}

bool must_fail(void* caller) {
  if (!is_counting) return false;
#ifdef HAS_SIMULATED_GPU
  // It stands for the driver, whose failures are statuses. The backend's own tests make those.
  if (cuda::simulator::is_in_call()) return false;
#endif
  const int64_t index = counted++;
  if (index < first_to_fail || (failed >= 0 && !fails_all_later)) return false;
  std::array<void*, 64> stack{};
  const int depth = backtrace(stack.data(), stack.size());
  if (is_in_any(spared_runtimes, {&caller, 1}) ||
      is_in_any(spared_libraries, std::span(stack).first(depth))) {
    return false;
  }
  if (int64_t none = -1; failed.compare_exchange_strong(none, index)) {
    failed_stack = stack;
    failed_depth = depth;
  }
  return true;
}

void* noted(void* memory) {
  if (memory != nullptr) ++blocks;
  return memory;
}

void* aligned_or_null(void* caller, size_t alignment, size_t size) {
  return must_fail(caller) ? nullptr : noted(__libc_memalign(alignment, size));
}

void* or_bad_alloc(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace

Live live() { return {blocks, mapped_bytes}; }

void plan_failure(int64_t index, bool all_later) {
  // The first call loads the unwinder, which allocates.
  backtrace(failed_stack.data(), 1);
  counted = 0;
  failed = -1;
  first_to_fail = index;
  fails_all_later = all_later;
}

int64_t failed_index() { return failed; }
void print_failure() { backtrace_symbols_fd(failed_stack.data(), failed_depth, STDERR_FILENO); }
void set_counting(bool is_on) { is_counting = is_on; }

}  // namespace samewise::conformance::heap

namespace heap = samewise::conformance::heap;

// The other forms of new call these, and every delete calls `free`.
SW_EXPORT void* operator new(size_t size) {
  return heap::or_bad_alloc(heap::aligned_or_null(__builtin_return_address(0), 1, size));
}
SW_EXPORT void* operator new(size_t size, std::align_val_t alignment) {
  return heap::or_bad_alloc(
      heap::aligned_or_null(__builtin_return_address(0), static_cast<size_t>(alignment), size));
}

extern "C" {

SW_EXPORT int posix_memalign(void** out_memory, size_t alignment, size_t size) noexcept {
  void* memory = heap::aligned_or_null(__builtin_return_address(0), alignment, size);
  if (memory == nullptr) return ENOMEM;
  *out_memory = memory;
  return 0;
}
SW_EXPORT void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return heap::aligned_or_null(__builtin_return_address(0), alignment, size);
}

SW_EXPORT void* malloc(size_t size) noexcept { return heap::noted(__libc_malloc(size)); }
SW_EXPORT void* calloc(size_t count, size_t size) noexcept {
  return heap::noted(__libc_calloc(count, size));
}
SW_EXPORT void* memalign(size_t alignment, size_t size) noexcept {
  return heap::noted(__libc_memalign(alignment, size));
}
SW_EXPORT void* realloc(void* memory, size_t size) noexcept {
  if (memory != nullptr) --heap::blocks;
  return heap::noted(__libc_realloc(memory, size));
}

// No sanitizer can watch this program, so freed memory is spoilt for whoever still reads it.
SW_EXPORT void free(void* memory) noexcept {
  if (memory == nullptr) return;
  --heap::blocks;
  std::memset(memory, 0xDD, std::min<size_t>(malloc_usable_size(memory), 4096));
  __libc_free(memory);
}

SW_EXPORT void* mmap(void* address, size_t size, int protection, int flags, int file,
                     off_t offset) noexcept {
  if (heap::must_fail(__builtin_return_address(0))) {
    errno = ENOMEM;
    return MAP_FAILED;
  }
  auto* memory =
      reinterpret_cast<void*>(syscall(SYS_mmap, address, size, protection, flags, file, offset));
  if (memory != MAP_FAILED) heap::mapped_bytes += static_cast<int64_t>(size);
  return memory;
}
SW_EXPORT int munmap(void* address, size_t size) noexcept {
  heap::mapped_bytes -= static_cast<int64_t>(size);
  return static_cast<int>(syscall(SYS_munmap, address, size));
}

}  // extern "C"
