// Which cases `--level`, `--ops` and `--case` select.
#pragma once

#include "conformance/cases/recipe.hpp"

namespace samewise::conformance {

struct Selection {
  Level level = Level::quick;
  // Names of ops, and of the families of several nodes ("fusion", "graph"). Empty means all.
  std::vector<std::string> ops = {};
  // An id, whatever its level; or the leading parts of ids, such as "round/f32".
  std::string case_id = {};
};

// Throws if a name is unknown, or if nothing is selected.
Recipes select_recipes(const Selection& selection);

// The first part of a case's id: an op, or a family of cases of several nodes.
std::string family_of(const std::string& id);

}  // namespace samewise::conformance
