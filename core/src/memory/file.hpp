#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "base/ref.hpp"

// A file that is mapped read-only.
struct sw_file : samewise::core::Counted {
  explicit sw_file(std::string path);
  ~sw_file();

  const std::string& path() const { return path_; }
  std::span<const std::byte> bytes() const { return {data_, size_}; }
  // Gives back the pages of a range. They are read from the file again if they are needed.
  void drop_pages(const std::byte* start, size_t size) const;

 private:
  std::string path_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

namespace samewise::core {
using File = sw_file;
}
