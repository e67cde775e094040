// The bytes of each file format. Errors leave it to the caller to name the file.
#pragma once

#include <functional>
#include <samewise/onnx/files.hpp>

namespace samewise::onnx {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

inline std::string_view content_of(const File& file) {
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

// For a plain tensor.
inline std::string_view content_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.bytes())};
}

// A regular file that is not empty. `check` sees its first bytes before the rest is read.
File open_file(const std::string& path, const std::function<void(std::string_view)>& check);

// Throws if the content is of a kind that people pass by mistake, such as a Git LFS pointer.
void refuse_stand_ins(std::string_view content);
// Throws if it is of any kind that is known by its start, which ONNX's are not.
void refuse_other_kinds(std::string_view content, std::string_view wanted);

// A copy of dense little-endian elements. Any byte but 0 is a true bool.
Tensor tensor_from_bytes(sw_dtype dtype, const Shape& shape, std::string_view bytes);

Tensor parse_npy(std::string_view content);
std::string format_npy(const Tensor& tensor);
// An array of the strings that the indices pick.
std::string format_npy(const Tensor& indices, const std::vector<std::string>& strings);

struct ZipEntry {
  std::string name;
  std::string content;
};
std::vector<ZipEntry> parse_zip(std::string_view content);
std::string format_zip(const std::vector<ZipEntry>& entries);

}  // namespace samewise::onnx
