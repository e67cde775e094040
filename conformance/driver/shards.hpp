// Splitting a run of the suite into shares, and joining their reports.
#pragma once

#include "conformance/cases/recipe.hpp"

namespace samewise::conformance {

// From "2/4". Throws if it is not that.
Shard shard_named(std::string_view text);

// All cases of one op go to one shard, since its causes are worked out from them together.
Recipes shard_of(Recipes recipes, const Shard& shard);

// Equal for equal lists of cases.
std::string digest_of(const Recipes& recipes);

// Adds the results of a further shard of these recipes, which copies of the same subjects ran.
void add_shard(Report& report, Report shard, const Recipes& recipes);

struct LabelledReport {
  std::string label;  // For errors.
  Report report;
};

// The report that one run would have given, with this baseline if any. Throws unless all ran the
// same cases in the same way, and each subject has either a whole report or each of its shards
// once.
Report merge(std::vector<LabelledReport> parts, bool strict = false,
             const std::string& baseline = {});

}  // namespace samewise::conformance
