#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "base/ref.hpp"
#include "files/io.hpp"
#include "memory/pages.hpp"

// What a file held when it was opened. A small one is read into memory. A large one is copied to a
// temporary file that has no name, and that is mapped, so its pages need not stay in memory.
struct sw_file : samewise::core::RefCounted {
  explicit sw_file(std::string path);

  const std::string& path() const { return path_; }
  std::span<const std::byte> bytes() const {
    return pages_ ? std::span(pages_->data(), pages_->size()) : std::span<std::byte>();
  }
  // Gives back the pages of a range, if they can be read again.
  void drop_pages(const std::byte* start, size_t size) const;

 private:
  void load(const samewise::core::InputFile& file);

  std::string path_;
  std::optional<samewise::core::Pages> pages_;  // None for an empty file.
  bool is_in_memory_ = false;
};

namespace samewise::core {
using File = sw_file;
}
