#include "memory/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.hpp"

sw_file::sw_file(std::string path) : path_(std::move(path)) {
  const auto refuse = [&](std::string_view why) {
    samewise::core::fail(SW_IO_ERROR, "cannot read ", path_, ": ", why);
  };
  const auto refuse_for = [&](int number) {
    samewise::core::fail(number == ENOMEM ? SW_OUT_OF_MEMORY : SW_IO_ERROR, "cannot read ", path_,
                         ": ", std::generic_category().message(number));
  };
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  const struct Descriptor {
    int number;
    ~Descriptor() {
      if (number >= 0) close(number);
    }
  } file{open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) refuse_for(errno);
  if (S_ISDIR(status.st_mode)) refuse("it is a folder");
  if (!S_ISREG(status.st_mode)) refuse("it is not a regular file");
  if (status.st_size == 0) return;
  void* address = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (address == MAP_FAILED) refuse_for(errno);
  data_ = static_cast<std::byte*>(address);
  size_ = status.st_size;
}

sw_file::~sw_file() {
  if (data_ != nullptr) munmap(data_, size_);
}

void sw_file::drop_pages(const std::byte* start, size_t size) const {
  if (size == 0) return;
  // The kernel maps the neighbours of a page that is touched, up to this far, so they go too.
  constexpr size_t around = size_t{64} << 10U;
  const size_t first = (start - data_) / around * around;
  const size_t end = std::min(size_, (start - data_ + size + around - 1) / around * around);
  madvise(data_ + first, end - first, MADV_DONTNEED);
}
