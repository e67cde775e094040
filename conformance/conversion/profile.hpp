// The errors and the ranges along a converted model, for the plots.
#pragma once

#include "conformance/conversion/alignment.hpp"
#include "conformance/reports/conversion.hpp"

namespace samewise::conformance::conversion {

std::vector<RegionProfile> profile_of(const Alignment& alignment, bool include_data);

}  // namespace samewise::conformance::conversion
