// For nodes that only move elements: reads off which one the subject takes for each of its own.
#pragma once

#include "conformance/causes/nearby/observation.hpp"

namespace samewise::conformance::nearby {

inline constexpr std::string_view index_map_mark = "index map ";

// The gather that the subject computes, with words for how it differs from the right one. Nothing
// unless each wrong element, and its true value, can be traced to one element of one input.
std::optional<Edit> index_map_of(const Observation& observation);

}  // namespace samewise::conformance::nearby
