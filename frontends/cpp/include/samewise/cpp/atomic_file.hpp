// Writing a file so that no failure leaves half of it. Errors do not name the path; callers do.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <samewise/cpp/error.hpp>
#include <system_error>

namespace samewise {
namespace detail {

[[noreturn]] inline void fail_with_errno(const char* action) {
  throw Error(SW_IO_ERROR, action + (": " + std::generic_category().message(errno)));
}

class Descriptor {
 public:
  // Takes the result of `open`.
  Descriptor(int number, const char* failure) : number_(number) {
    if (number_ < 0) fail_with_errno(failure);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

  int get() const { return number_; }

  void write(std::string_view content) const {
    while (!content.empty()) {
      const ssize_t written = ::write(number_, content.data(), content.size());
      if (written < 0 && errno != EINTR) fail_with_errno("cannot write it");
      if (written > 0) content.remove_prefix(written);
    }
  }

 private:
  int number_;
};

// Calls `create` with new names in the folder until one is free, and gives its last result.
inline int with_new_name(const std::string& folder, std::string& out_name,
                         const std::function<int(const char*)>& create) {
  static std::atomic<uint64_t> serial = 0;
  for (;;) {
    std::string name =
        folder + ".samewise-" + std::to_string(getpid()) + "-" + std::to_string(serial++);
    const int result = create(name.c_str());
    if (result >= 0) out_name = std::move(name);
    if (result >= 0 || errno != EEXIST) return result;
  }
}

// Where the system allows, the file gets no name yet, so a process that is killed leaves nothing.
inline int create_in(const std::string& folder, std::string& out_name) {
  if (::access("/proc/self/fd", X_OK) == 0) {
    const int number = ::open((folder + ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    if (number >= 0) return number;
  }
  return with_new_name(folder, out_name, [](const char* name) {
    return ::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  });
}

inline void give_name(const Descriptor& file, const std::string& folder, std::string& out_name) {
  const std::string source = "/proc/self/fd/" + std::to_string(file.get());
  const auto link = [&](const char* name) {
    return ::linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
  };
  if (with_new_name(folder, out_name, link) != 0) fail_with_errno("cannot write it");
}

}  // namespace detail

// Appends to the file that is being written.
using Append = std::function<void(std::string_view bytes)>;

// Whatever fails, the path holds either its old content or all that `produce` appended. A link is
// followed, and an old file's permissions are kept.
inline void write_atomically(const std::string& path,
                             const std::function<void(const Append&)>& produce) {
  const auto fill = [&](const detail::Descriptor& file) {
    produce([&](std::string_view bytes) { file.write(bytes); });
  };
  // These may lead to a log that the shell has opened, which must not be replaced.
  if (path == "/dev/stdout" || path == "/dev/stderr") {
    const int stream = path == "/dev/stdout" ? STDOUT_FILENO : STDERR_FILENO;
    return fill({::fcntl(stream, F_DUPFD_CLOEXEC, 0), "cannot write it"});
  }
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  // A pipe or a device cannot be replaced, and has no old content to keep.
  if (exists && !S_ISREG(old.st_mode)) {
    return fill({::open(path.c_str(), O_WRONLY | O_CLOEXEC), "cannot write it"});
  }
  const std::unique_ptr<char, void (*)(void*)> resolved(::realpath(path.c_str(), nullptr),
                                                        std::free);
  const std::string target = resolved ? resolved.get() : path;
  const std::string folder = target.substr(0, target.rfind('/') + 1);
  std::string partial;
  const detail::Descriptor file(detail::create_in(folder, partial), "cannot write it");
  try {
    // Some file systems have no permissions, so this may fail.
    if (exists) ::fchmod(file.get(), old.st_mode & 0777U);
    fill(file);
    if (::fsync(file.get()) != 0 && errno != EINVAL) detail::fail_with_errno("cannot write it");
    if (partial.empty()) detail::give_name(file, folder, partial);
    if (::rename(partial.c_str(), target.c_str()) != 0) {
      detail::fail_with_errno("cannot replace it");
    }
  } catch (...) {
    if (!partial.empty()) ::unlink(partial.c_str());
    throw;
  }
}

}  // namespace samewise
