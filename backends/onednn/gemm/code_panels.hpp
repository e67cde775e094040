// The weights of a packed_matmul in the layout of kernels/packed.hpp.
#pragma once

#include "kernels/packed.hpp"
#include "plan/plan.hpp"

namespace samewise::onednn {

// Constants are packed now, and anything else by a step.
struct CodePanels {
  CodePanels(Plan& plan, const Node& node, const Views& in);

  CodePanel at(const RunContext& ctx, int64_t panel) const;

  int64_t bits, block, blocks;
  // Each is [panel, elements], but for a zero point that all blocks share. Scales are f32 or bf16.
  View codes, scales, zero_points;
};

}  // namespace samewise::onednn
