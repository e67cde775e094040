// The list of cases. A case is built only when it is run.
#pragma once

#include <functional>

#include "conformance/cases/random.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

struct Recipe {
  std::string id;  // "op/type/attributes/data", or "family/type/..." for several nodes.
  sw_op op = 0;    // As in Case.
  sw_dtype dtype = 0;
  Level level = Level::quick;  // The lowest level that runs it.
  // Fills in the graph and the inputs. A sweep has many parts, which share one result.
  std::function<void(Case&, Random&, int64_t part)> fill;
  int64_t parts = 1;
  bool for_runners_only = false;
  bool has_gradient = false;  // If its op is differentiable, a gradient flows through this case.

  // The same id, seed and part always give the same case.
  Case build(uint64_t seed, int64_t part = 0) const;
};
using Recipes = std::vector<Recipe>;

// Every recipe up to that level. Ids are unique.
Recipes all_recipes(Level level);

}  // namespace samewise::conformance
