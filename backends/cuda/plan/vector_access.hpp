// Views as the kernels of vector_arguments.hpp address them.
#pragma once

#include "kernels/vector_arguments.hpp"
#include "plan/view.hpp"

namespace samewise::cuda {

// For a value from 1 to 2^31.
Divisor divisor_of(int64_t value);

// Whether the view's axes fit a ShortWalk, and its positions and offsets 31 bits with some room.
bool is_short(const View& view);
// The view must be short, once it is merged.
ShortWalk short_walk_of(const View& view);

// Whether every row along that axis is made of whole, aligned vectors.
bool has_vectors_along(const View& view, int64_t axis);
// The view with its axes merged, as few as they can be.
View merged(View view);

}  // namespace samewise::cuda
