#include "conformance/subjects/runners/pass_search.hpp"

#include <algorithm>

namespace samewise::conformance {

Passes passes_at_fault(const Passes& all,
                       const std::function<bool(const Passes&)>& is_right_without) {
  // Where one pass is off, a later one may make the same rewrite.
  constexpr size_t most_passes = 4;
  if (all.empty() || !is_right_without(all)) return {};
  Passes found;
  // The case is right if those that are found and all from this one on are off.
  size_t right = 0;
  while (!is_right_without(found)) {
    if (found.size() == most_passes || right == all.size()) return {};
    for (size_t wrong = all.size(); wrong - right > 1;) {
      const size_t middle = (right + wrong) / 2;
      Passes off = found;
      off.insert(off.end(), all.begin() + static_cast<std::ptrdiff_t>(middle), all.end());
      (is_right_without(off) ? right : wrong) = middle;
    }
    found.push_back(all[right++]);
  }
  for (const std::string& pass : Passes(found)) {
    Passes fewer = found;
    std::erase(fewer, pass);
    if (is_right_without(fewer)) found = fewer;
  }
  return found;
}

}  // namespace samewise::conformance
