// Opening a model's files, and tensors as bytes. Errors leave it to the caller to name the file.
#pragma once

#include <samewise/cpp/files.hpp>
#include <samewise/onnx/files.hpp>

namespace samewise::onnx {

inline std::string_view content_of(const File& file) {
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

// For a plain tensor.
inline std::string_view content_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.bytes())};
}

// Throws unless it is a regular file that is not empty, and for a kind that is certain: those are
// what people pass by mistake, such as a Git LFS pointer.
sw_file_kind identify_file(const std::string& path);
// Throws for any kind that is known by its start, which ONNX's are not.
void refuse_known_kind(const sw_file_kind& kind, std::string_view wanted);

// A copy of dense little-endian elements. Any byte but 0 is a true bool.
Tensor tensor_from_bytes(sw_dtype dtype, const Shape& shape, std::string_view bytes);

}  // namespace samewise::onnx
