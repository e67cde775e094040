// Why a region of a converted model gives other results than its counterpart.
#pragma once

#include "conformance/causes/cause.hpp"
#include "conformance/conversion/alignment.hpp"

namespace samewise::conformance::conversion {

struct Diagnosis {
  // With no more of the user's numbers than docs/diff.md lets a file hold. Regions whose causes
  // have one `key` that is not empty share one fault, and become one finding.
  Cause cause;
  onnx::Names nodes = {};           // The converted model's: first the one at fault.
  onnx::Names original_nodes = {};  // Likewise.
  // It is what a narrow type or a quantisation has to lose, and no mistake.
  bool is_honest_loss = false;
};

// A cause is named only if an experiment confirms it.
Diagnosis diagnose(Alignment& alignment, const MatchedRegion& region);

}  // namespace samewise::conformance::conversion
