// Which outputs may have the memory of an input, such as weights that a training step updates.
#pragma once

#include "plan/plan.hpp"

namespace samewise::onednn {

// For each output, whether the steps are still right if it takes up the subgraph's `may_reuse`.
std::vector<bool> safe_reuses(const sw_subgraph& subgraph, const std::vector<Buffer>& buffers,
                              const std::vector<Step>& steps);

}  // namespace samewise::onednn
