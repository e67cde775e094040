#include "dnnl/memory.hpp"

#include <algorithm>
#include <cstdint>

namespace samewise::onednn {
namespace {

constexpr size_t page = 4096;

size_t multiple_of(size_t unit, size_t size) { return (size + unit - 1) / unit * unit; }

std::shared_ptr<std::byte> map_huge_pages(size_t size) {
  const size_t mapped = size + huge_page;
  void* memory = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  std::byte* first =
      static_cast<std::byte*>(memory) + -reinterpret_cast<uintptr_t>(memory) % huge_page;
  madvise(first, size, MADV_HUGEPAGE);
  return {first, [memory, mapped](std::byte*) { munmap(memory, mapped); }};
}

}  // namespace

std::shared_ptr<std::byte> WeightArena::allocate(size_t size) {
  size = multiple_of(64, size);
  if (size < 65536) {
    void* memory = std::aligned_alloc(64, size);
    if (memory == nullptr) throw std::bad_alloc();
    return {static_cast<std::byte*>(memory), [](std::byte* given) { std::free(given); }};
  }
  size = multiple_of(page, size);
  std::shared_ptr<std::byte> chunk = chunk_.lock();
  if (!chunk || size > size_ - used_) {
    // Pages that are never touched cost nothing.
    const size_t wanted = std::max(multiple_of(huge_page, size), 32 * huge_page);
    chunk_ = chunk = map_huge_pages(wanted);
    size_ = wanted;
    used_ = 0;
  }
  used_ += size;
  // The pages go back at once, since another weight may keep the chunk for ever. The kernel would
  // fill the hole again, to make a huge page with its neighbours.
  const auto give_back = [chunk, size](std::byte* given) {
    madvise(given, size, MADV_NOHUGEPAGE);
    madvise(given, size, MADV_DONTNEED);
  };
  return {chunk.get() + used_ - size, give_back};
}

}  // namespace samewise::onednn
