// A tensor whose axes a layout string names, seen as N, C, D, H, W or as O, I, D, H, W.
#pragma once

#include <samewise/sdk/layout.hpp>

#include "offsets.hpp"

namespace samewise::reference {

struct Canonical {
  const sw_view* view;
  std::array<int64_t, 5> shape;
  std::array<int64_t, 5> strides;

  Canonical(const sw_view& tensor, std::string_view letters) : view(&tensor) {
    std::array<int64_t, 5> dense{};
    for (uint32_t axis = 0; axis < tensor.rank; ++axis) dense[axis] = dense_stride(tensor, axis);
    const sdk::Layout layout(letters);
    shape = layout.canonical(sdk::shape(tensor), 1);
    strides = layout.canonical(dense, 0);
  }
};

}  // namespace samewise::reference
