// Which cases `--level`, `--ops` and `--case` select.
#pragma once

#include "conformance/cases/recipe.hpp"

namespace samewise::conformance {

struct Selection {
  Level level = Level::quick;
  // Names of our ops, of ONNX's, and of families such as "fusion" and "onnx". Empty means all.
  std::vector<std::string> ops = {};
  // An id, whatever its level; or the leading parts of ids, such as "round/f32".
  std::string case_id = {};
  // Without one, the cases that are for runners are there only if `ops` or `case_id` names them.
  bool has_runner = false;
};

// Throws if a name is unknown, or if nothing is selected.
Recipes select_recipes(const Selection& selection);

// The first part of a case's id: an op, or a family of cases of several nodes.
std::string family_of(const std::string& id);

// The cases of one op: the family, or for ONNX text the op or the pattern, such as "onnx/Conv".
inline std::string group_of(const std::string& id) {
  std::string family = family_of(id);
  if (family != "onnx" && family != "pattern") return family;
  const size_t start = id.find('/', family.size() + 1);
  return family + id.substr(start, id.find_first_of("-/", start + 1) - start);
}

}  // namespace samewise::conformance
