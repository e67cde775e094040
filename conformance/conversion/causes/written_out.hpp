// The nodes that exporters write for an op that their opset lacks.
#pragma once

#include "conformance/conversion/causes/part.hpp"

namespace samewise::conformance::conversion::causes {

// The part with those in the node's place, each under its name. Nothing for most ops.
std::optional<Part> written_out(Part part, size_t node);

}  // namespace samewise::conformance::conversion::causes
