// Checks the tensors of a run. It keeps its lists, so that a warm run allocates nothing.
#pragma once

#include "compile/executable.hpp"

namespace samewise::core {

class ArgumentCheck {
 public:
  // Throws unless the tensors fit the executable.
  void check(const Executable& executable, std::span<Tensor* const> inputs,
             std::span<Tensor* const> outputs);
  // Whether an input of the latest run shares memory with another.
  bool overlaps_another(size_t input) const { return overlaps_[input]; }

 private:
  struct Extent {
    const Tensor* tensor;
    size_t index;  // Outputs count on from the inputs.
  };

  void find_overlaps(const Executable& executable, size_t input_count);

  std::vector<Extent> extents_;
  std::vector<bool> overlaps_;
};

}  // namespace samewise::core
