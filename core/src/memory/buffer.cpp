#include "memory/buffer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <memory>

namespace samewise::core {
namespace {

std::string size_text(uint64_t bytes) {
  constexpr uint64_t mebibyte = 1U << 20U;
  return bytes < 10 * mebibyte ? join(bytes, " bytes") : join(bytes / mebibyte, " MiB");
}

sw_memory_figures host_figures() {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  sw_memory_figures figures{.available = page * sysconf(_SC_AVPHYS_PAGES)};
  if (std::FILE* file = std::fopen("/proc/self/statm", "r")) {
    unsigned long resident = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote it.
    if (std::fscanf(file, "%*u %lu", &resident) == 1) figures.in_use = page * resident;
    std::fclose(file);
  }
  return figures;
}

[[noreturn]] void out_of_memory(std::string_view place, int64_t size,
                                const std::optional<sw_memory_figures>& figures) {
  fail(SW_OUT_OF_MEMORY, "out of memory on ", place, ": ", size_text(size), " were asked for",
       figures ? join(", ", size_text(figures->in_use), " are in use and ",
                      size_text(figures->available), " are available")
               : "");
}

// A decoder's tensors grow a little at each token. In steps of an eighth, malloc can give them the
// pages that the last ones had. Small blocks gain nothing, and huge ones are always mapped anew.
int64_t host_block_for(int64_t size) {
  if (size < (64 << 10) || size > (32 << 20)) return size;
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)) / 8);
  return (size + step - 1) / step * step;
}

// malloc often maps a large block anew, and faults on small pages then take longer than most ops.
void prefer_huge_pages(void* address, size_t size) {
  constexpr size_t huge_page = size_t{2} << 20U;
  if (size >= 4 * huge_page && std::align(huge_page, huge_page, address, size) != nullptr) {
    madvise(address, size / huge_page * huge_page, MADV_HUGEPAGE);
  }
}

}  // namespace

Buffer::Buffer(int64_t size, Device* device)
    : data_(nullptr, {Ref(device)}), size_(device == nullptr ? host_block_for(size) : size) {
  const int64_t asked = std::max<int64_t>(size_, 1);
  void* address = nullptr;
  if (device == nullptr) {
    if (posix_memalign(&address, SW_ALIGNMENT, asked) != 0) {
      out_of_memory("the host", size, host_figures());
    }
    prefer_huge_pages(address, asked);
  } else {
    const sw_status status = device->memory().allocate(device->state(), asked, &address);
    if (status == SW_OUT_OF_MEMORY) {
      sw_memory_figures figures{.struct_size = sizeof figures};
      const bool is_measured = device->memory().measure(device->state(), &figures) == SW_OK;
      out_of_memory(device->name(), asked, is_measured ? std::optional(figures) : std::nullopt);
    }
    device->check(status, "could not allocate");
  }
  data_.reset(static_cast<std::byte*>(address));
}

void Buffer::Free::operator()(std::byte* data, void* stream) const noexcept {
  if (!device) return std::free(data);
  device->memory().deallocate(device->state(), stream, data);
}

}  // namespace samewise::core
