// Which of a runtime's or an optimiser's passes make a case go wrong.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace samewise::conformance {

using Passes = std::vector<std::string>;

// Bisects the passes, which are in the order in which they run. The case was seen to be right
// without those that it gives, and wrong with any one of them back. None if there are no such.
Passes passes_at_fault(const Passes& all,
                       const std::function<bool(const Passes&)>& is_right_without);

}  // namespace samewise::conformance
