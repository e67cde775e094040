// The list of cases. A case is built only when it is run.
#pragma once

#include <functional>

#include "conformance/cases/random.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// What building a variant of ONNX text throws if it turns out to be no valid model.
struct InvalidCase : Error {
  InvalidCase(const std::string& reason, bool is_written)
      : Error(SW_INVALID_ARGUMENT, reason), is_mistake(is_written) {}

  bool is_mistake;  // Its file spells it out, so it was meant to be valid.
};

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
  bool for_plugins_only = false;  // In this selection.

  // The same id, seed and part always give the same case.
  Case build(uint64_t seed, int64_t part = 0) const;
  // Nothing in place of an InvalidCase.
  std::optional<Case> build_if_valid(uint64_t seed, int64_t part = 0) const;
};
using Recipes = std::vector<Recipe>;

// Every graph of our own ops up to that level; onnx/recipes.hpp has the rest. Ids are unique.
// With the names of some ops and families, it saves time and may leave out the others.
Recipes all_recipes(Level level, const std::vector<std::string>& needed = {});

}  // namespace samewise::conformance
