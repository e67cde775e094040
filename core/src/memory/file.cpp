#include "memory/file.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <vector>

#include "base/abi_arguments.hpp"

namespace {

using samewise::core::Descriptor;

constexpr off_t least_bytes_on_disk = off_t{4} << 20U;

// `transfer(offset, count)` moves some of those bytes, and answers as read(2) does. The holes of a
// sparse file are left out. After a failure errno is 0 if the file ended early.
template <class Transfer>
bool transfer_data(int file, off_t size, const Transfer& transfer) {
  for (off_t at = 0; at < size;) {
    const off_t data = lseek(file, at, SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    at = std::max(at, data);
    const off_t hole = lseek(file, at, SEEK_HOLE);
    for (const off_t end = hole > at ? std::min(hole, size) : size; at < end;) {
      errno = 0;
      const ssize_t moved = transfer(at, static_cast<size_t>(end - at));
      if (moved <= 0 && errno != EINTR) return false;
      at += std::max<ssize_t>(moved, 0);
    }
  }
  return true;
}

// A copy in a folder that lives in memory would save nothing, and none may fill a disk.
bool has_disk_space(const std::string& folder, uint64_t bytes) {
  struct statfs disk{};
  return statfs(folder.c_str(), &disk) == 0 && disk.f_type != TMPFS_MAGIC &&
         disk.f_type != RAMFS_MAGIC && disk.f_bavail / 2 * disk.f_bsize >= bytes;
}

std::vector<std::string> temporary_folders() {
  const char* chosen = std::getenv("TMPDIR");
  if (chosen != nullptr && *chosen != 0) return {chosen};
  return {"/tmp", "/var/tmp"};
}

// Not open if no folder takes it.
Descriptor nameless_copy(int file, const struct stat& status) {
  // Writing past this limit would raise a signal.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || std::cmp_less(limit.rlim_cur, status.st_size)) {
    return Descriptor();
  }
  for (const std::string& folder : temporary_folders()) {
    if (!has_disk_space(folder, std::min<int64_t>(status.st_size, status.st_blocks * 512)))
      continue;
    std::string name = folder + "/samewise-XXXXXX";
    Descriptor copy(mkostemp(name.data(), O_CLOEXEC));
    if (copy.number < 0 || unlink(name.c_str()) != 0) continue;
    // Btrfs and XFS share the blocks instead.
    if (ioctl(copy.number, FICLONE, file) == 0) return copy;
    const auto send = [&](off_t offset, size_t count) {
      return lseek(copy.number, offset, SEEK_SET) < 0 ? -1
                                                      : sendfile(copy.number, file, &offset, count);
    };
    if (transfer_data(file, status.st_size, send) && ftruncate(copy.number, status.st_size) == 0) {
      return copy;
    }
  }
  return Descriptor();
}

}  // namespace

sw_file::sw_file(std::string path) : path_(std::move(path)) {
  using namespace samewise::core;
  try {
    load(InputFile(path_.c_str()));
  } catch (const Error& error) {
    std::string_view why = error.what();
    if (why.starts_with("cannot read it: ")) why.remove_prefix(why.find(':') + 2);
    fail(error.status(), "cannot read ", path_, ": ", why);
  }
}

void sw_file::load(const samewise::core::InputFile& file) {
  const off_t size = file.status().st_size;
  if (size == 0) return;
  const bool is_in_place = samewise::core::text_or_empty(std::getenv("SAMEWISE_MAP_FILES")) == "1";
  const Descriptor copy = !is_in_place && size >= least_bytes_on_disk
                              ? nameless_copy(file.descriptor(), file.status())
                              : Descriptor();
  const int mapped = is_in_place ? file.descriptor() : copy.number;
  is_in_memory_ = mapped < 0;
  auto* const data = const_cast<std::byte*>(pages_.emplace(mapped, size).data());
  const auto fill = [&](off_t offset, size_t count) {
    return pread(file.descriptor(), data + offset, count, offset);
  };
  if (data == nullptr || (is_in_memory_ && !transfer_data(file.descriptor(), size, fill))) {
    if (errno == 0) samewise::core::fail(SW_IO_ERROR, "it changed while it was being read");
    samewise::core::fail_with_errno("cannot read it");
  }
  if (!is_in_place) file.check_unchanged();
}

void sw_file::drop_pages(const std::byte* start, size_t size) const {
  if (size == 0 || is_in_memory_) return;
  // The kernel maps the neighbours of a page that is touched, up to this far, so they go too.
  constexpr size_t around = size_t{2} << 20U;
  const size_t offset = start - bytes().data();
  const size_t first = offset / around * around;
  const size_t end = std::min(bytes().size(), (offset + size + around - 1) / around * around);
  madvise(const_cast<std::byte*>(bytes().data()) + first, end - first, MADV_DONTNEED);
}
