// Tensor files, and writing any file atomically. Each error names the file.
#pragma once

#include <map>
#include <samewise/cpp/tensor.hpp>

namespace samewise::onnx {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};
using NamedTensors = std::vector<NamedTensor>;
// By name, for each tensor of i64 that stands for strings: those that it picks from.
using StringTables = std::map<std::string, std::vector<std::string>>;

// Reads .npy, .npz or ONNX .pb, whichever the content is. The tensor of an .npy has no name.
// An entry of an .npz that holds no numbers is passed over, unless it is `needed` or all are so.
NamedTensors read_tensors(const std::string& path, const std::vector<std::string>& needed = {});

// Throws unless `write_tensors` could put that many tensors in such a file.
void check_tensor_path(const std::string& path, size_t count);
// The extension picks the format; .npy and .pb hold one tensor. NumPy has no bf16 or 8-bit
// floats, so its files get those as f32, which is exact.
void write_tensors(const std::string& path, const NamedTensors& tensors,
                   const StringTables& tables = {});

// Whatever fails, the path holds either its old content or all of the new.
void write_file(const std::string& path, std::string_view content);

}  // namespace samewise::onnx
