// Runs the cases on some subjects: the work of `samewise conform`.
#pragma once

#include "conformance/driver/selection.hpp"
#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

// Adds the subjects, results, findings and notes to the report, whose seed it uses. If it is
// interrupted, it returns with those so far.
void run_suite(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
               const Recipes& recipes, Report& report, const Progress& progress = {});

}  // namespace samewise::conformance
