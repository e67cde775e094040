// Dense copies of strided tensors, so that a kernel sees its rows one after another.
#pragma once

#include "mutant.hpp"

namespace samewise::mutants {

// Calls visit(offset) for each element, in row-major order.
template <class Visit>
void walk(sdk::Sizes shape, sdk::Sizes strides, const Visit& visit, int64_t offset = 0) {
  if (shape.empty()) return visit(offset);
  for (int64_t i = 0; i < shape[0]; ++i, offset += strides[0]) {
    shape.size() == 1 ? visit(offset) : walk(shape.subspan(1), strides.subspan(1), visit, offset);
  }
}

template <class T>
std::vector<T> packed(const T* origin, sdk::Sizes shape, sdk::Sizes strides) {
  std::vector<T> elements(sdk::element_count(shape));
  T* next = elements.data();
  if (!elements.empty()) walk(shape, strides, [&](int64_t offset) { *next++ = origin[offset]; });
  return elements;
}

// A copy of the first operand in which each row spans the given axes.
template <class T = float>
class Rows {
 public:
  Rows(const Job& job, sdk::Sizes axes) {
    const Ints dense = sdk::dense_strides(job.shape());
    for (const bool within : {false, true}) {
      for (size_t axis = 0; axis < dense.size(); ++axis) {
        if ((std::ranges::count(axes, static_cast<int64_t>(axis)) != 0) != within) continue;
        shape_.push_back(job.shape()[axis]);
        strides_.push_back(dense[axis]);
        (within ? length : count) *= shape_.back();
      }
    }
    elements_ = packed(job.in<T>(), shape_, strides_);
  }
  Rows(const Job& job, int64_t axis) : Rows(job, Ints{axis}) {}

  std::span<T> operator[](int64_t row) {
    return {elements_.data() + row * length, static_cast<size_t>(length)};
  }

  // Puts elements that are in the order of the rows back in the order of the operand.
  template <class U>
  void unpack(const U* elements, U* out) const {
    walk(shape_, strides_, [&](int64_t offset) { out[offset] = *elements++; });
  }
  void unpack(T* out) const { unpack(elements_.data(), out); }

  int64_t count = 1;
  int64_t length = 1;

 private:
  Ints shape_, strides_;
  std::vector<T> elements_;
};

}  // namespace samewise::mutants
