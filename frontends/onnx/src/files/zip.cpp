// As much of the ZIP format as .npz needs: stored and deflated entries, with 64-bit sizes.
#define ZLIB_CONST
#include <zlib.h>

#include <cstring>
#include <limits>

#include "errors.hpp"
#include "files/formats.hpp"

namespace samewise::onnx {
namespace {

constexpr std::string_view local_header = "PK\3\4";
constexpr std::string_view directory_header = "PK\1\2";
constexpr std::string_view directory_end = "PK\5\6";
constexpr std::string_view directory_end_64 = "PK\6\6";
constexpr std::string_view locator_64 = "PK\6\7";
// In a 32-bit field, this says that the number is in the entry's ZIP64 extra field.
constexpr uint64_t in_extra_field = 0xFFFFFFFF;

std::string_view zip_range(std::string_view content, uint64_t offset, uint64_t size) {
  if (offset > content.size() || size > content.size() - offset) {
    invalid("the archive is damaged or cut short");
  }
  return content.substr(offset, size);
}

uint64_t number_at(std::string_view content, uint64_t offset, size_t width) {
  uint64_t number = 0;
  std::memcpy(&number, zip_range(content, offset, width).data(), width);
  return number;
}

// The content from a record on, which must start with the signature.
std::string_view record_at(std::string_view content, uint64_t offset, std::string_view signature) {
  if (zip_range(content, offset, 4) != signature) invalid("the archive is damaged");
  return content.substr(offset);
}

uint64_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string inflated(std::string_view packed, uint64_t size) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);
  // If there is no room, that shows at once. A false `size` takes address space alone.
  constexpr uint64_t deflate_ratio = 1032;
  std::string result;
  result.reserve(std::min(size, packed.size() * deflate_ratio));
  std::vector<char> block(std::min<uint64_t>(size + 1, 1 << 16));
  for (int status = Z_OK; status != Z_STREAM_END;) {
    stream.next_in = reinterpret_cast<const Bytef*>(packed.data()) + stream.total_in;
    stream.avail_in = std::min<size_t>(packed.size() - stream.total_in, 1 << 30);
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    status = inflate(&stream, Z_NO_FLUSH);
    if ((status != Z_OK && status != Z_STREAM_END) || stream.total_out > size) {
      invalid("the compressed data is damaged");
    }
    result.append(block.data(), block.size() - stream.avail_out);
  }
  return result;
}

// Replaces each number that is in the extra field, where they come in this order.
void widen(std::string_view extra, std::initializer_list<uint64_t*> numbers) {
  for (size_t at = 0; at + 4 <= extra.size(); at += 4 + number_at(extra, at + 2, 2)) {
    if (number_at(extra, at, 2) != 1) continue;
    size_t next = at + 4;
    for (uint64_t* number : numbers) {
      if (*number != in_extra_field) continue;
      *number = number_at(extra, next, 8);
      next += 8;
    }
  }
}

// An entry as the directory has it.
struct PackedEntry {
  std::string name;
  std::string_view bytes;
  bool is_deflated;
  uint64_t size;
  uint64_t crc;
};

PackedEntry packed_entry(std::string name, std::string_view archive, std::string_view header) {
  uint64_t packed_size = number_at(header, 20, 4);
  uint64_t size = number_at(header, 24, 4);
  uint64_t offset = number_at(header, 42, 4);
  widen(zip_range(header, 46 + number_at(header, 28, 2), number_at(header, 30, 2)),
        {&size, &packed_size, &offset});
  const uint64_t method = number_at(header, 10, 2);
  if ((number_at(header, 8, 2) & 1) != 0) unsupported("it is encrypted");
  if (method != 0 && method != Z_DEFLATED) unsupported("compression {} is not supported", method);

  const std::string_view local = record_at(archive, offset, local_header);
  const std::string_view packed =
      zip_range(local, 30 + number_at(local, 26, 2) + number_at(local, 28, 2), packed_size);
  return {std::move(name), packed, method != 0, method != 0 ? size : packed.size(),
          number_at(header, 16, 4)};
}

// A small archive can be huge when it is unpacked, the more so if entries share their bytes.
void check_unpacked_size(const std::vector<PackedEntry>& entries, size_t archive_size) {
  constexpr double most_bytes = 0x1p35;
  double packed = 0;
  double unpacked = 0;
  for (const PackedEntry& entry : entries) {
    packed += static_cast<double>(entry.bytes.size());
    unpacked += entry.is_deflated ? static_cast<double>(entry.size) : 0;
  }
  if (packed > static_cast<double>(archive_size)) {
    invalid("its entries overlap: they have {:.0f} bytes; the limit is the archive's own {}",
            packed, archive_size);
  }
  if (unpacked > most_bytes) {
    unsupported("its compressed entries unpack to {:.0f} bytes; the limit is {:.0f}", unpacked,
                most_bytes);
  }
}

std::string entry_content(const PackedEntry& entry) {
  std::string content =
      entry.is_deflated ? inflated(entry.bytes, entry.size) : std::string(entry.bytes);
  if (checksum(content) != entry.crc) invalid("its checksum does not match");
  return content;
}

struct Field {
  uint64_t value;
  size_t width;
};

std::string record(std::string_view signature, std::initializer_list<Field> fields) {
  std::string bytes(signature);
  for (const Field& field : fields) {
    bytes.append(reinterpret_cast<const char*>(&field.value), field.width);
  }
  return bytes;
}

}  // namespace

std::vector<ZipEntry> parse_zip(std::string_view content) {
  const size_t end = content.rfind(directory_end);
  if (end == content.npos) invalid("the archive has no directory; was the file cut short?");
  uint64_t count = number_at(content, end + 10, 2);
  uint64_t offset = number_at(content, end + 16, 4);
  if (end >= 20 && content.substr(end - 20).starts_with(locator_64)) {
    const auto wide = record_at(content, number_at(content, end - 12, 8), directory_end_64);
    count = number_at(wide, 32, 8);
    offset = number_at(wide, 48, 8);
  }
  std::vector<PackedEntry> listed;
  for (; count > 0; --count) {
    const std::string_view header = record_at(content, offset, directory_header);
    const std::string name(zip_range(header, 46, number_at(header, 28, 2)));
    listed.push_back(within(name, [&] { return packed_entry(name, content, header); }));
    offset += 46 + name.size() + number_at(header, 30, 2) + number_at(header, 32, 2);
  }
  check_unpacked_size(listed, content.size());
  std::vector<ZipEntry> entries;
  for (const PackedEntry& entry : listed) {
    entries.push_back({entry.name, within(entry.name, [&] { return entry_content(entry); })});
  }
  return entries;
}

// Every size is written in its 64-bit form, so a large archive takes no other path.
std::string format_zip(const std::vector<ZipEntry>& entries) {
  constexpr Field version{45, 2};
  constexpr Field utf8_names{1 << 11, 2};
  constexpr Field stored_in_1980{uint64_t{0x21} << 32, 6};
  constexpr Field wide{in_extra_field, 4};
  std::string archive;
  std::string directory;
  for (const auto& [name, content] : entries) {
    if (name.size() > std::numeric_limits<uint16_t>::max()) invalid("a name is too long");
    const std::string shared =
        record("", {version, utf8_names, stored_in_1980, {checksum(content), 4}, wide, wide}) +
        record("", {{name.size(), 2}});
    const Field size{content.size(), 8};
    directory += record(directory_header, {version}) + shared;
    directory += record("", {{28, 2}, {0, 6}, {0, 4}, wide}) + name;
    directory += record("", {{1, 2}, {24, 2}, size, size, {archive.size(), 8}});
    archive += std::string(local_header) + shared + record("", {{20, 2}}) + name;
    archive += record("", {{1, 2}, {16, 2}, size, size});
    archive += content;
  }
  const Field count{entries.size(), 8};
  const Field start{archive.size(), 8};
  const Field end{archive.size() + directory.size(), 8};
  archive += directory;
  // NumPy knows an archive by its first record, which in an empty one must be the plain end.
  if (entries.empty()) return record(directory_end, {{0, 8}, {0, 8}, {0, 2}});
  archive += record(directory_end_64, {{44, 8}, version, version, {0, 8}, count, count});
  archive += record("", {{directory.size(), 8}, start});
  archive += record(locator_64, {{0, 4}, end, {1, 4}});
  archive += record(directory_end, {{0, 4}, wide, wide, wide, {0, 2}});
  return archive;
}

}  // namespace samewise::onnx
