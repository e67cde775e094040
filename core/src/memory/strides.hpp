// Where a tensor's elements lie, and core's one kernel: a strided copy.
#pragma once

#include <cstddef>

#include "base/type.hpp"

namespace samewise::core {

Ints dense_strides(const Ints& shape);
// Row-major with no gaps. The stride of an axis of size 1, or of an empty tensor, is free.
bool is_dense(const Ints& shape, const Ints& strides);

// In elements.
struct StridedLayout {
  int64_t offset = 0;
  Ints strides;

  static StridedLayout dense(const Ints& shape) { return {0, dense_strides(shape)}; }
};

// Writes the elements densely to `to`. Neither side need be aligned. Allocates nothing.
void copy_to_dense(const Type& type, const std::byte* from, const int64_t* strides, std::byte* to,
                   uint32_t threads);

}  // namespace samewise::core
