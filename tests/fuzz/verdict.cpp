#include "verdict.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace samewise::fuzz {
namespace {

struct Caps {
  size_t tensor = SIZE_MAX;
  size_t other = SIZE_MAX;
  bool is_strict = false;
};
thread_local Caps caps;

bool is_allowed(size_t size, size_t cap) {
  if (size <= cap) return true;
  if (caps.is_strict) finding("a small file asked for " + std::to_string(size) + " bytes");
  return false;
}

}  // namespace

void finding(std::string_view what) {
  std::fprintf(stderr, "finding: %.*s\n", static_cast<int>(what.size()), what.data());
  std::abort();
}

void check_refusal(sw_status status, std::string_view message) {
  expect(!message.empty(), "a refusal has no message");
  expect(status != SW_INTERNAL_ERROR && status != SW_BACKEND_ERROR, message);
}

// Deflate can make a thousand bytes of one.
MemoryCap::MemoryCap() { caps = {32U << 20U, 32U << 20U, true}; }
MemoryCap::MemoryCap(size_t tensor_bytes, size_t other_bytes) {
  caps = {tensor_bytes, other_bytes};
}
MemoryCap::~MemoryCap() { caps = {}; }

}  // namespace samewise::fuzz

// These stand in for the allocators of the whole process. A sanitizer still sees each block, but
// its own operator new would end the process where a real one throws.
#pragma GCC visibility push(default)

// Core takes the memory of tensors from this one.
extern "C" int posix_memalign(void** out_block, size_t alignment, size_t size) noexcept {
  using namespace samewise::fuzz;
  void* block = is_allowed(size, caps.tensor) ? memalign(alignment, size) : nullptr;
  if (block != nullptr) *out_block = block;
  return block != nullptr ? 0 : ENOMEM;
}

// And from this one, for the dense copy of a large constant.
extern "C" void* mmap(void* address, size_t size, int access, int flags, int descriptor,
                      off_t offset) noexcept {
  using namespace samewise::fuzz;
  constexpr size_t room_for_a_plugin = 256U << 20U;  // The loader reads one into such pages.
  if ((flags & MAP_ANONYMOUS) == 0 || size <= room_for_a_plugin || is_allowed(size, caps.tensor)) {
    return mmap64(address, size, access, flags, descriptor, offset);
  }
  errno = ENOMEM;
  return MAP_FAILED;
}

void* operator new(size_t size, const std::nothrow_t&) noexcept {
  using namespace samewise::fuzz;
  return is_allowed(size, caps.other) ? std::malloc(size) : nullptr;
}
void* operator new(size_t size) {
  void* block = operator new(size, std::nothrow);
  return block != nullptr ? block : throw std::bad_alloc();
}
void* operator new[](size_t size, const std::nothrow_t& tag) noexcept {
  return operator new(size, tag);
}
void* operator new[](size_t size) { return operator new(size); }
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { operator delete(block); }
void operator delete[](void* block) noexcept { operator delete(block); }
void operator delete[](void* block, size_t) noexcept { operator delete(block); }

#pragma GCC visibility pop
