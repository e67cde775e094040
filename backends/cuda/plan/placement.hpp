// Where each buffer of a finished plan lies: which share memory, and the workspace.
#pragma once

#include "plan/plan.hpp"

namespace samewise::cuda {

// It drops each copy whose source is not needed afterwards, so that updates work in place. The
// plan's first buffers are the inputs, in order.
void place_buffers(const sw_subgraph& subgraph, Plan& plan);

}  // namespace samewise::cuda
