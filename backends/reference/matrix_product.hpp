// The one loop behind matmul and the convolutions. Each of them says how to read its tensors as
// batches of matrices, and this multiplies them.
#pragma once

#include <array>

#include "call.hpp"

namespace samewise::reference {

// An element's indices in a tensor of five axes, such as N, C, D, H, W.
using Point = std::array<int64_t, 5>;

// A matrix index that counts through some of a tensor's axes. Along each, it visits `count` places
// from `first` on, `step` apart. The last axis moves fastest.
struct Sweep {
  Point count{1, 1, 1, 1, 1};
  Point step{1, 1, 1, 1, 1};
  Point first{};

  Sweep along(int axis, int64_t places, int64_t apart = 1, int64_t start = 0) const {
    Sweep sweep = *this;
    sweep.count[axis] = places;
    sweep.step[axis] = apart;
    sweep.first[axis] = start;
    return sweep;
  }
};

// Element (b, r, c) is the tensor's at the sum of the points batch[b], rows[r] and columns[c].
// A point outside the tensor reads as zero.
struct Matrices {
  const sw_view* view;
  Point shape;
  Point strides;
  Sweep batch, rows, columns;
  // The elements lie this far apart, with zeros between them.
  Point spacing{1, 1, 1, 1, 1};
  // A scalar, or a vector along `zero_point_axis`, that is subtracted from each element.
  const sw_view* zero_point = nullptr;
  int zero_point_axis = 0;

  Matrices transposed() const {
    return {view, shape, strides, batch, columns, rows, spacing, zero_point, zero_point_axis};
  }
};

// y = a b. Each sum runs in the order of its terms, whatever the number of threads.
void multiply_matrices(const Call& call, const Matrices& a, const Matrices& b, const Matrices& y);

}  // namespace samewise::reference
