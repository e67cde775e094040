// Linear resize, an axis at a time. The nearest kind is only gathers, and runs as those.
#pragma once

#include "ops/ops.hpp"

namespace samewise::onednn {

// Whether the table of each axis's weights stays under 1 GiB.
bool has_small_filters(const Node& node);

View lower_linear_resize(Plan& plan, const Node& node, const Views& in);

}  // namespace samewise::onednn
