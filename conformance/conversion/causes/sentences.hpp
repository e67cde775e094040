// The causes that a comparison of two models names.
#pragma once

namespace samewise::conformance {

class Registry;

// With those of a conversion's verdict.
void add_conversion_causes(Registry& r);

}  // namespace samewise::conformance
