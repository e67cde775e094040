#pragma once

#include <string>
#include <string_view>

namespace samewise::conformance {

// Any bytes as text in HTML or XML, in an element or in a quoted attribute. What XML cannot hold,
// or would reorder the text around it, is shown as on the terminal.
std::string escaped(std::string_view text);

}  // namespace samewise::conformance
