#include "files/io.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <system_error>

namespace samewise::core {

void fail_with_errno(std::string_view action) {
  const int code = errno;
  fail(code == ENOMEM ? SW_OUT_OF_MEMORY : SW_IO_ERROR, action, ": ",
       std::generic_category().message(code));
}

Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

void Reader::read(void* to, uint64_t size) {
  if (size > left) invalid("it is cut short");
  left -= size;
  for (uint64_t done = 0; done < size;) {
    const size_t got = read_some(static_cast<char*>(to) + done, size - done);
    if (got == 0) invalid("it is cut short");
    done += got;
  }
}

std::string Reader::read_text(uint64_t size) {
  std::string text(std::min(size, left), '\0');
  read(text.data(), size);
  return text;
}

InputFile::InputFile(const char* path) {
  if (stat(path, &status_) != 0) fail_with_errno("cannot read it");
  if (S_ISDIR(status_.st_mode)) fail(SW_IO_ERROR, "it is a folder, not a file");
  if (S_ISFIFO(status_.st_mode)) {
    fail(SW_IO_ERROR, "it is a pipe, not a regular file; save it to one");
  }
  if (!S_ISREG(status_.st_mode)) fail(SW_IO_ERROR, "it is not a regular file");
  // The path may have been replaced meanwhile, even by a pipe, which would wait for a writer.
  file_.number = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file_.number < 0 || fstat(file_.number, &status_) != 0) fail_with_errno("cannot read it");
}

Reader InputFile::reader() const {
  if (status_.st_size == 0) invalid("the file is empty");
  auto read_some = [this, offset = off_t{0}](char* to, size_t most) mutable {
    const ssize_t got = TEMP_FAILURE_RETRY(pread(file_.number, to, most, offset));
    if (got < 0) fail_with_errno("cannot read it");
    offset += got;
    return got;
  };
  return {static_cast<uint64_t>(status_.st_size), read_some};
}

std::string InputFile::start() const {
  return reader().read_text(std::min<uint64_t>(status_.st_size, identifying_bytes));
}

void InputFile::check_unchanged() const {
  struct stat now{};
  if (fstat(file_.number, &now) != 0) fail_with_errno("cannot read it");
  if (now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
    fail(SW_IO_ERROR, "it changed while it was being read");
  }
}

}  // namespace samewise::core

using samewise::core::fail_with_errno;

sw_output_file::sw_output_file(const std::string& path) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (path == "/dev/stdout" || path == "/dev/stderr") {
    // These may lead to a log that the shell has opened, which must not be replaced.
    file_.number = fcntl(path == "/dev/stdout" ? STDOUT_FILENO : STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
  } else if (exists && !S_ISREG(old.st_mode)) {
    // A pipe or a device cannot be replaced, and has no old content to keep.
    file_.number = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    if (path.empty()) samewise::core::fail(SW_IO_ERROR, "the path is empty");
    std::error_code unresolved;
    target_ = std::filesystem::canonical(path, unresolved);
    if (unresolved) target_ = path;
    // Where the system allows, the file gets no name yet, so a killed process leaves nothing.
    if (access("/proc/self/fd", X_OK) == 0) {
      const std::string folder = target_.substr(0, target_.rfind('/') + 1) + ".";
      file_.number = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    }
    if (file_.number < 0) {
      file_.number = create_draft([](const char* name) {
        return open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      });
    }
    // Some file systems have no permissions, so this may fail.
    if (exists) fchmod(file_.number, old.st_mode & 0777U);
  }
  if (file_.number < 0) fail_with_errno("cannot write it");
}

sw_output_file::~sw_output_file() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

// Calls `create` with new names beside the target until one is free, and gives its result.
int sw_output_file::create_draft(const std::function<int(const char*)>& create) {
  static std::atomic<uint64_t> serial = 0;
  for (;;) {
    std::string name = samewise::core::join(target_.substr(0, target_.rfind('/') + 1), ".samewise-",
                                            getpid(), "-", serial++);
    if (const int result = create(name.c_str()); result >= 0) {
      draft_ = std::move(name);
      return result;
    }
    if (errno != EEXIST) fail_with_errno("cannot write it");
  }
}

void sw_output_file::append(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file_.number, bytes.data(), bytes.size()));
    if (written < 0) fail_with_errno("cannot write it");
    bytes.remove_prefix(written);
  }
}

void sw_output_file::commit() {
  if (target_.empty()) return;
  if (fsync(file_.number) != 0 && errno != EINVAL) fail_with_errno("cannot write it");
  if (draft_.empty()) {
    const std::string source = "/proc/self/fd/" + std::to_string(file_.number);
    create_draft([&](const char* name) {
      return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
    });
  }
  if (rename(draft_.c_str(), target_.c_str()) != 0) fail_with_errno("cannot replace it");
  draft_.clear();
  target_.clear();
}
