// Reading a file from its start, and replacing one atomically.
#pragma once

#include <samewise/files.h>
#include <sys/stat.h>

#include <functional>
#include <utility>

#include "base/error.hpp"

namespace samewise::core {

// Throws an error of the action and errno's text.
[[noreturn]] void fail_with_errno(std::string_view action);

// Closes a file descriptor, unless it is negative.
struct Descriptor {
  explicit Descriptor(int opened = -1) : number(opened) {}
  Descriptor(Descriptor&& other) noexcept : number(std::exchange(other.number, -1)) {}
  ~Descriptor();
  int number;
};

// The bytes of a file, or of a member of an archive, in order.
struct Reader {
  uint64_t left;
  std::function<size_t(char* to, size_t most)> read_some;  // Gives 0 at the end.

  // These throw if fewer bytes are left.
  void read(void* to, uint64_t size);
  std::string read_text(uint64_t size);
};

// A regular file.
class InputFile {
 public:
  explicit InputFile(const char* path);

  int descriptor() const { return file_.number; }
  const struct stat& status() const { return status_; }
  // Throws for an empty file, which no format allows.
  Reader reader() const;
  // As many of the first bytes as `identify` looks at.
  std::string start() const;
  // Throws if it was written to since it was opened.
  void check_unchanged() const;

 private:
  Descriptor file_;
  struct stat status_{};
};

inline constexpr size_t identifying_bytes = 4096;
// See sw_identify_bytes.
sw_file_kind identify(std::string_view start);

}  // namespace samewise::core

// See files.h.
struct sw_output_file {
  explicit sw_output_file(const std::string& path);
  ~sw_output_file();

  void append(std::string_view bytes) const;
  void commit();

 private:
  int create_draft(const std::function<int(const char* name)>& create);

  samewise::core::Descriptor file_;
  std::string target_;  // Empty for a stream, and after the commit.
  std::string draft_;   // The file's name before the commit, once it has one.
};
