// Named tensors in a safetensors file. Each error names the file.
#pragma once

#include <bit>
#include <samewise/cpp/atomic_file.hpp>
#include <samewise/cpp/file_kind.hpp>
#include <samewise/cpp/safetensors_header.hpp>

namespace samewise {

using TensorMap = std::map<std::string, Tensor>;

namespace detail::safetensors {

static_assert(std::endian::native == std::endian::little);

inline constexpr uint64_t largest_header = 100'000'000;  // As in the format's own library.

inline void read_exactly(const Descriptor& file, void* to, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t got = ::read(file.get(), static_cast<char*>(to) + done, size - done);
    if (got == 0) refuse("it is cut short");
    if (got < 0 && errno != EINTR) fail_with_errno("cannot read it");
    if (got > 0) done += got;
  }
}

// Sorts the entries by offset. They must cover the data exactly, so they cannot ask for more memory
// than the file has bytes.
inline void check_ranges(std::vector<Entry>& entries, int64_t data_size) {
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return a.begin != b.begin ? a.begin < b.begin : a.end < b.end;
  });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    const std::string label = "tensor " + json_string(entry.name);
    int64_t bytes = element_size(entry.dtype);
    for (const int64_t size : entry.shape) {
      if (__builtin_mul_overflow(bytes, size, &bytes))
        refuse("the size of " + label + " overflows");
    }
    if (entry.end - entry.begin != bytes) {
      refuse(label + " is " + dtype_name(entry.dtype) + " " + shape_text(entry.shape) +
             ", which takes " + std::to_string(bytes) + " bytes, but its offsets give " +
             std::to_string(entry.end - entry.begin));
    }
    if (entry.begin < covered) refuse(label + " overlaps another");
    if (entry.begin > covered) refuse("there is a gap before " + label);
    if (entry.end > data_size) refuse("it is cut short inside " + label);
    covered = entry.end;
  }
  if (covered != data_size) refuse("it goes on after the last tensor");
}

inline Header read_header(const Descriptor& file) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) fail_with_errno("cannot read it");
  need_regular_file(status.st_mode);
  if (status.st_size == 0) refuse("the file is empty");
  uint64_t size = 0;
  read_exactly(file, &size, sizeof size);
  if (size > largest_header) {
    std::string start(telling_bytes, '\0');
    start.resize(std::max<ssize_t>(::pread(file.get(), start.data(), start.size(), 0), 0));
    const std::string kind = file_kind(start);
    refuse("it does not start as safetensors files do: " +
           (!kind.empty() ? "it is " + kind
                          : "its header would have " + std::to_string(size) +
                                " bytes; the limit is " + std::to_string(largest_header)));
  }
  const int64_t data_size = status.st_size - 8 - static_cast<int64_t>(size);
  if (data_size < 0) refuse("it is cut short inside its header");
  std::string text(size, '\0');
  read_exactly(file, text.data(), size);
  Header header = HeaderParser(text).parse();
  check_ranges(header.entries, data_size);
  return header;
}

inline Tensor read_tensor(const Descriptor& file, const Entry& entry) {
  Tensor tensor = Tensor::empty(entry.dtype, entry.shape);
  read_exactly(file, tensor.data(), tensor.bytes());
  if (entry.dtype == SW_BOOL) {
    // Backends rely on a bool being 0 or 1.
    for (uint8_t& byte : std::span(static_cast<uint8_t*>(tensor.data()), tensor.count())) {
      byte = byte != 0 ? 1 : 0;
    }
  }
  return tensor;
}

inline Header header_of(const TensorMap& tensors, const Metadata& metadata) {
  Header header{{}, metadata};
  int64_t end = 0;
  // The widest first, so that each tensor is aligned.
  for (const int64_t width : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : tensors) {
      if (name == metadata_key) refuse("no tensor may be named " + name);
      if (!tensor) refuse("tensor " + json_string(name) + " is empty");
      if (element_size(tensor.dtype()) != width) continue;
      header.entries.push_back({name, tensor.dtype(), tensor.shape(), end, 0});
      if (__builtin_add_overflow(end, tensor.bytes(), &end)) refuse("its size would overflow");
      header.entries.back().end = end;
    }
  }
  return header;
}

template <class Work>
auto naming(const std::string& path, const Work& work) {
  if (path.find('\0') != path.npos) refuse("the path holds a NUL");
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.status(), path + ": " + error.what());
  }
}

}  // namespace detail::safetensors

// The tensors may have any strides, and be on any device. Whatever fails, even on a full disk, the
// path holds either its old content or all of the new.
inline void save_safetensors(const std::string& path, const TensorMap& tensors,
                             const Metadata& metadata = {}) {
  namespace format = detail::safetensors;
  format::naming(path, [&] {
    const format::Header header = format::header_of(tensors, metadata);
    const std::string text = format::format_header(header);
    const uint64_t size = text.size();
    if (size > format::largest_header) format::refuse("its header would pass the limit of 100 MB");
    write_atomically(path, [&](const Append& append) {
      append({reinterpret_cast<const char*>(&size), sizeof size});
      append(text);
      for (const format::Entry& entry : header.entries) {
        const Tensor plain = tensors.at(entry.name).plain();
        append({static_cast<const char*>(plain.data()), static_cast<size_t>(plain.bytes())});
      }
    });
  });
}

// Dense host tensors, which owe nothing to the file afterwards.
inline TensorMap load_safetensors(const std::string& path, Metadata* out_metadata = nullptr) {
  namespace format = detail::safetensors;
  return format::naming(path, [&] {
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    const detail::Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK),
                                  "cannot read it");
    format::Header header = format::read_header(file);
    TensorMap tensors;
    for (const format::Entry& entry : header.entries) {
      tensors[entry.name] = format::read_tensor(file, entry);
    }
    if (out_metadata != nullptr) *out_metadata = std::move(header.metadata);
    return tensors;
  });
}

}  // namespace samewise
