// An edit that holds in only a part of the outputs: in one of them, or in one direction or sample.
#pragma once

#include "conformance/causes/nearby/observation.hpp"

namespace samewise::conformance::nearby {

// The edit, confined to the places where the subject follows it. Nothing if those have no simple
// description, or if so little is explained that it may be chance.
std::optional<Edit> confined(const Edit& edit, const Observation& observation);

}  // namespace samewise::conformance::nearby
