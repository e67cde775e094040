#pragma once

#include <cstdio>
#include <map>
#include <samewise/cpp/tensor.hpp>

namespace samewise::conformance {

// Tensors by name. The search for a fault starts from any of a model's intermediates, and all of
// them together are far more than one run holds, so the large ones wait in a temporary file.
class TensorStore {
 public:
  void put(const std::string& name, const Tensor& tensor);
  Tensor get(const std::string& name) const;
  bool contains(const std::string& name) const { return entries_.contains(name); }
  int64_t elements() const { return elements_; }

 private:
  struct Entry {
    Tensor held;  // Empty if it is in the file.
    sw_dtype dtype;
    Shape shape;
    int64_t offset;
  };
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::map<std::string, Entry> entries_;
  std::unique_ptr<std::FILE, Closer> file_;
  int64_t held_bytes_ = 0;
  int64_t file_bytes_ = 0;
  int64_t elements_ = 0;
};

}  // namespace samewise::conformance
