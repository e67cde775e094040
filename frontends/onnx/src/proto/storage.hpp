// The files in which a model's weights stay.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

// The `external_data` of a TensorProto.
using DataEntries = std::map<std::string, std::string, std::less<>>;

class Storage {
 public:
  // For a model that is in memory, and so has no files.
  Storage() = default;
  Storage(std::string model_path, File model)
      : model_path_(std::move(model_path)), model_(std::move(model)) {}

  Constant constant(const DataEntries& entries, sw_dtype dtype, const Shape& shape);
  // The same as bytes, whatever their type. Empty if the entries do not say how many there are.
  Constant bytes(const DataEntries& entries);

  // Counts the bytes of a sparse weight that is about to be made dense. Throws past the limit.
  void admit_sparse(int64_t bytes);

 private:
  const File& external(const std::string& location);

  std::string model_path_;
  std::optional<File> model_;
  std::map<std::string, File> externals_;
  int64_t sparse_bytes_ = 0;
};

}  // namespace samewise::onnx
