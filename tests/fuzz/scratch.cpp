#include "scratch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "core/tests/scratch_folder.hpp"
#include "verdict.hpp"

namespace samewise::fuzz {

std::string scratch_file(const std::string& name, std::string_view content) {
  static const ScratchFolder folder;
  std::string path = folder.path + "/" + name;
  // To empty a file first would make some file systems write it to the disk at each close.
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  const auto size = std::ssize(content);
  expect(file >= 0 && write(file, content.data(), size) == size && ftruncate(file, size) == 0,
         "cannot write a scratch file");
  close(file);
  return path;
}

std::string file_content(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace samewise::fuzz
