#pragma once

#include <string>
#include <string_view>

namespace samewise::conformance {

// Any bytes as text in HTML or XML, in an element or in a quoted attribute. What XML cannot hold
// (control characters, broken UTF-8) becomes U+FFFD.
std::string escaped(std::string_view text);

}  // namespace samewise::conformance
