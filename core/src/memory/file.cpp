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
#include <system_error>
#include <vector>

#include "base/error.hpp"

namespace {

constexpr off_t least_bytes_on_disk = off_t{4} << 20U;

struct OpenFile {
  explicit OpenFile(int opened = -1) : number(opened) {}
  OpenFile(OpenFile&& other) noexcept : number(std::exchange(other.number, -1)) {}
  ~OpenFile() {
    if (number >= 0) close(number);
  }
  int number;
};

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
OpenFile nameless_copy(int file, const struct stat& status) {
  // Writing past this limit would raise a signal.
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || std::cmp_less(limit.rlim_cur, status.st_size)) {
    return OpenFile();
  }
  for (const std::string& folder : temporary_folders()) {
    if (!has_disk_space(folder, std::min<int64_t>(status.st_size, status.st_blocks * 512)))
      continue;
    std::string name = folder + "/samewise-XXXXXX";
    OpenFile copy(mkostemp(name.data(), O_CLOEXEC));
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
  return OpenFile();
}

bool maps_files_in_place() {
  const char* setting = std::getenv("SAMEWISE_MAP_FILES");
  return setting != nullptr && std::string_view(setting) == "1";
}

}  // namespace

sw_file::sw_file(std::string path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  const OpenFile file(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat before{};
  if (file.number < 0 || fstat(file.number, &before) != 0) refuse(errno);
  if (S_ISDIR(before.st_mode)) refuse("it is a folder");
  if (!S_ISREG(before.st_mode)) refuse("it is not a regular file");
  if (before.st_size == 0) return;
  if (maps_files_in_place()) {
    map(file.number, before.st_size);
    return;
  }
  const OpenFile copy =
      before.st_size >= least_bytes_on_disk ? nameless_copy(file.number, before) : OpenFile();
  map(copy.number, before.st_size);
  if (is_in_memory_) read(file.number, before.st_size);
  struct stat after{};
  if (fstat(file.number, &after) != 0) refuse(errno);
  if (after.st_size != before.st_size || after.st_mtim.tv_sec != before.st_mtim.tv_sec ||
      after.st_mtim.tv_nsec != before.st_mtim.tv_nsec) {
    refuse("it changed while it was being read");
  }
}

void sw_file::map(int descriptor, size_t size) {
  is_in_memory_ = descriptor < 0;
  if (pages_.emplace(descriptor, size).data() == nullptr) refuse(errno);
}

void sw_file::read(int descriptor, off_t size) {
  auto* const data = const_cast<std::byte*>(bytes().data());
  const auto fill = [&](off_t offset, size_t count) {
    return pread(descriptor, data + offset, count, offset);
  };
  if (transfer_data(descriptor, size, fill)) return;
  errno == 0 ? refuse("it changed while it was being read") : refuse(errno);
}

void sw_file::refuse(std::string_view why) const {
  samewise::core::fail(SW_IO_ERROR, "cannot read ", path_, ": ", why);
}

void sw_file::refuse(int error_number) const {
  samewise::core::fail(error_number == ENOMEM ? SW_OUT_OF_MEMORY : SW_IO_ERROR, "cannot read ",
                       path_, ": ", std::generic_category().message(error_number));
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
