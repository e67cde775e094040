// The formats of tensor files. files.h has their rules.
#pragma once

#include <algorithm>
#include <optional>

#include "files/io.hpp"
#include "memory/tensor.hpp"

namespace samewise::core {

// A sw_file_entry, whose memory is the caller's.
struct FileEntry {
  std::string_view name;
  Tensor* tensor = nullptr;
  std::string_view text = {};
  std::span<const uint64_t> string_offsets = {};
};
using FileEntries = std::span<const FileEntry>;
using VisitEntry = std::function<void(const FileEntry&)>;

// Reads dense little-endian elements. Any byte but 0 is a true bool.
Ref<Tensor> read_elements(Reader& reader, const Type& type);
// The tensor itself if it is dense and aligned in host memory, and else such a copy.
Ref<Tensor> dense_on_host(Tensor& tensor);
inline std::string_view bytes_of(const Tensor& dense) {
  return {reinterpret_cast<const char*>(dense.origin()), static_cast<size_t>(dense.type().bytes())};
}

// Nothing unless the text is UTF-8.
std::optional<std::u32string> decode_utf8(std::string_view text);

Ref<Tensor> read_npy(Reader& reader);
std::string format_npy(const FileEntry& entry);

void read_npz(const char* path, uint64_t file_size, FileEntries needed, const VisitEntry& visit);
void write_npz(const sw_output_file& file, FileEntries entries);

void read_safetensors(const InputFile& file, const VisitEntry& visit);
void write_safetensors(const sw_output_file& file, FileEntries entries);

}  // namespace samewise::core
