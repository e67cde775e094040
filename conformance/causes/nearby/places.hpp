// Where in the outputs something holds: in one of them, or in the padding, a group or a direction.
#pragma once

#include "conformance/causes/nearby/observation.hpp"

namespace samewise::conformance::nearby {

// The edit, confined to the places where the subject follows it. Nothing if those have no simple
// description, or if so little is explained that it may be chance.
std::optional<Edit> confined(const Edit& edit, const Observation& observation);

// A part of the output that holds all its wrong elements and is mostly wrong, as in "in the
// padding". Empty if there is none.
std::string wrong_part_text(const Observation& observation, size_t output);

}  // namespace samewise::conformance::nearby
