// The files in which a model's weights stay.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

// The `external_data` of a TensorProto.
using DataEntries = std::map<std::string, std::string, std::less<>>;

// Tells whether a path still leads to the file that it led to, and that is unchanged.
class FileStamp {
 public:
  explicit FileStamp(std::string path) : path_(std::move(path)), identity_(identity_now()) {}
  bool is_current() const { return identity_now() == identity_; }

 private:
  Ints identity_now() const;

  std::string path_;
  Ints identity_;
};

class Storage {
 public:
  // For tensors that belong to no model.
  Storage() = default;
  // External data is opened when a weight names it.
  explicit Storage(const std::string& model_path);
  explicit Storage(ModelFiles files) : files_(std::move(files)) {}

  const ModelFiles& files() const { return files_; }
  // One for each of those, if they came from disk.
  const std::vector<FileStamp>& stamps() const { return stamps_; }

  Constant constant(const DataEntries& entries, sw_dtype dtype, const Shape& shape);
  // The same as bytes, whatever their type. Empty if the entries do not say how many there are.
  Constant bytes(const DataEntries& entries);

  // Counts the bytes of a sparse weight that is about to be made dense. Throws past the limit.
  void count_sparse_bytes(int64_t bytes);

 private:
  void open_external(const std::string& location);
  void keep(const std::string& location, const File& file);
  Constant range(const std::string& location, uint64_t offset, uint64_t length, sw_dtype dtype,
                 const Shape& shape) const;

  std::string model_path_;
  ModelFiles files_;
  std::map<std::string, File> opened_;   // By location.
  std::map<std::string, File> targets_;  // By real path, since many locations may name one file.
  std::vector<FileStamp> stamps_;
  int64_t sparse_bytes_ = 0;
};

// Checks each node against its schema, and puts the nodes of a local function in the place of each
// call. Otherwise the nodes are in the file's order, and as they are named there.
Definition read_model(Storage& storage);

}  // namespace samewise::onnx
