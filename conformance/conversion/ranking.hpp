// What the error of each region does to the original's outputs.
#pragma once

#include "conformance/causes/cause.hpp"
#include "conformance/conversion/alignment.hpp"

namespace samewise::conformance::conversion {

// Of a run that gives the original's outputs, or throws if a shape has changed.
Effect effect_of_run(const Alignment& alignment, const std::function<Tensors()>& run);
// The original's outputs when these regions' own errors, and no others, are added to its run.
Effect effect_of_regions(Alignment& alignment, const std::vector<size_t>& regions);

// An error that never shows in the outputs is made up for by another, as a scale that moved is.
inline bool is_made_up_for(const Effect& effect, double whole_error) {
  return effect.rms > 8 * whole_error;
}

struct RankedRegion {
  size_t region;
  std::optional<Effect> effect = {};  // If it was measured alone.
};

// Every region that has an error, the largest effect first; then those that were not measured.
// Regions that only round are measured if `whole_error`, the `Gap::rms` of the converted model's
// outputs, is more than the others account for.
std::vector<RankedRegion> rank_regions(Alignment& alignment, double whole_error,
                                       const Progress& progress = {});

}  // namespace samewise::conformance::conversion
