// The regions in f16 that overflow, or would on somewhat larger inputs.
#pragma once

#include "conformance/conversion/repair/splice.hpp"

namespace samewise::conformance::conversion {

// For each tensor of the original that comes near the end of f16, the regions that make and read
// it. Only all of them together keep it out of that type.
std::set<RegionSet> overflow_risks(const Alignment& alignment);

}  // namespace samewise::conformance::conversion
