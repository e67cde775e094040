// Runs the cases on some subjects: the work of `samewise conform`.
#pragma once

#include "conformance/cases/recipe.hpp"
#include "conformance/judge/judge.hpp"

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

// Adds the subjects, results, findings and notes to the report, whose seed it uses. If it is
// interrupted, it returns with those so far.
void run_suite(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
               const Recipes& recipes, Report& report, const Progress& progress = {});

// The first part of a case's id: an op, or a family of cases of several nodes.
std::string family_of(const std::string& id);

}  // namespace samewise::conformance
