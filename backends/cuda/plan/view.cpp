#include "plan/view.hpp"

#include <bit>

namespace samewise::cuda {

// Granlund and Montgomery's method, with the multiplier's leading bit left implicit.
Divisor divisor_of(int64_t value) {
  const auto size = static_cast<uint64_t>(value);
  const uint32_t shift = std::bit_width(size - 1);
  const uint64_t multiplier = (((uint64_t{1} << shift) - size) << 32U) / size + 1;
  return {static_cast<uint32_t>(size), static_cast<uint32_t>(multiplier), shift};
}

bool fits_32_bits(const View& view) {
  constexpr int64_t limit = INT32_MAX - threads_per_block * vector_width;
  int64_t reach = 0;
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    reach += (view.shape[axis] - 1) * std::abs(view.strides[axis]);
  }
  const int64_t axes = view.rank() - std::ranges::count(view.shape, 1);
  return axes <= Walk32::max_rank && view.count() > 0 && view.count() < limit && reach < limit;
}

View merged(View view) {
  sdk::merge_axes({&view, 1});
  return view;
}

Walk walk_of(const View& view) {
  const View axes = merged(view);
  Walk walk{axes.rank()};
  std::ranges::copy(axes.shape, walk.sizes);
  std::ranges::copy(axes.strides, walk.strides);
  return walk;
}

Walk32 walk32_of(const View& view) {
  const View axes = merged(view);
  Walk32 walk{static_cast<int32_t>(axes.rank())};
  for (int i = 0; i < walk.rank; ++i) {
    walk.strides[i] = static_cast<int32_t>(axes.strides.end()[-1 - i]);
    if (i < walk.rank - 1) walk.sizes[i] = divisor_of(axes.shape.end()[-1 - i]);
  }
  return walk;
}

bool has_vectors_along(const View& view, int64_t axis) {
  for (int64_t other = 0; other < view.rank(); ++other) {
    const int64_t bytes = view.strides[other] * sdk::element_size(view.dtype);
    if (other != axis && view.shape[other] > 1 && bytes % library_alignment != 0) return false;
  }
  return is_aligned(view) && view.strides[axis] == 1 && view.shape[axis] % vector_width == 0;
}

}  // namespace samewise::cuda
