// Stands in for the suite's cases, by which `merge` puts results in order. With all that they need,
// they would take most of the time of the fuzzer's build.
#include "conformance/driver/suite.hpp"

namespace samewise::conformance {

Recipes select_recipes(const Selection& /*selection*/) { return {{.id = "abs/i8"}}; }
std::string family_of(const std::string& id) { return id; }
// Likewise for the rivals.
const CauseEntry* find_cause(std::string_view key) { return find_direct_cause(key); }

}  // namespace samewise::conformance
