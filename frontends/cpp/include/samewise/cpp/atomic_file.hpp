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

// Opens a new file in the folder of `target`, and gives its name.
inline int create_beside(const std::string& target, std::string& out_name) {
  static std::atomic<uint64_t> serial = 0;
  for (;;) {
    out_name = target.substr(0, target.rfind('/') + 1) + ".samewise-" + std::to_string(getpid()) +
               "-" + std::to_string(serial++);
    const int number = ::open(out_name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (number >= 0 || errno != EEXIST) return number;
  }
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
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  // A pipe or a device cannot be replaced, and has no old content to keep.
  if (exists && !S_ISREG(old.st_mode)) {
    return fill({::open(path.c_str(), O_WRONLY | O_CLOEXEC), "cannot write it"});
  }
  const std::unique_ptr<char, void (*)(void*)> resolved(::realpath(path.c_str(), nullptr),
                                                        std::free);
  const std::string target = resolved ? resolved.get() : path;
  std::string partial;
  const detail::Descriptor file(detail::create_beside(target, partial), "cannot write it");
  try {
    // Some file systems have no permissions, so this may fail.
    if (exists) ::fchmod(file.get(), old.st_mode & 0777U);
    fill(file);
    if (::fsync(file.get()) != 0 && errno != EINVAL) detail::fail_with_errno("cannot write it");
    if (::rename(partial.c_str(), target.c_str()) != 0) {
      detail::fail_with_errno("cannot replace it");
    }
  } catch (...) {
    ::unlink(partial.c_str());
    throw;
  }
}

}  // namespace samewise
