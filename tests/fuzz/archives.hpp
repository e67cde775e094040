// ZIP archives that are written by hand, so that a test can change any field.
#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include <cstdint>
#include <string>
#include <vector>

namespace samewise::fuzz {

struct ZipEntry {
  std::string name;
  std::string content;
};

inline std::string little_endian(uint64_t number, size_t width) {
  return {reinterpret_cast<const char*>(&number), width};
}

inline std::string deflated(const std::string& content) {
  std::string packed(compressBound(content.size()), '\0');
  uLongf size = packed.size();
  compress(reinterpret_cast<Bytef*>(packed.data()), &size,
           reinterpret_cast<const Bytef*>(content.data()), content.size());
  return packed.substr(2, size - 6);  // Without zlib's own header and checksum.
}

inline std::string crc_field(std::string_view content) {
  return little_endian(crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size()),
                       4);
}

// With `is_wide` it is ZIP64: in the directory, each name is followed by four bytes and then the
// entry's unpacked size, packed size and offset, in 64 bits each.
inline std::string zip_of(const std::vector<ZipEntry>& entries, bool is_deflated, bool is_wide) {
  using namespace std::string_literals;
  std::string archive;
  std::string directory;
  for (const auto& [name, content] : entries) {
    const std::string packed = is_deflated ? deflated(content) : content;
    const std::string start =
        "\x2D\0\0\0"s + little_endian(is_deflated ? Z_DEFLATED : 0, 6) + crc_field(content);
    const std::string fields = start + little_endian(packed.size(), 4) +
                               little_endian(content.size(), 4) + little_endian(name.size(), 4);
    directory += "PK\1\2\x2D\0"s;
    if (is_wide) {
      directory += start + std::string(8, '\xFF') + little_endian(name.size(), 2);
      directory += little_endian(28, 2) + std::string(10, '\0') + std::string(4, '\xFF') + name;
      directory += "\1\0\x18\0"s + little_endian(content.size(), 8) +
                   little_endian(packed.size(), 8) + little_endian(archive.size(), 8);
    } else {
      directory += fields + std::string(10, '\0') + little_endian(archive.size(), 4) + name;
    }
    archive += "PK\3\4" + fields + name + packed;
  }
  const auto totals = [&](size_t count_width, size_t width) {
    const std::string count = little_endian(entries.size(), count_width);
    return count + count + little_endian(directory.size(), width) +
           little_endian(archive.size(), width);
  };
  std::string end;
  if (is_wide) {
    end = "PK\6\6" + little_endian(44, 8) + "\x2D\0\x2D\0"s + little_endian(0, 8) + totals(8, 8);
    end += "PK\6\7\0\0\0\0"s + little_endian(archive.size() + directory.size(), 8) + "\1\0\0\0"s;
  }
  return archive + directory + end + "PK\5\6\0\0\0\0"s + totals(2, 4) + "\0\0"s;
}

}  // namespace samewise::fuzz
