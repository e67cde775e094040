// How much a failure of `conform` would hurt a user. docs/reports.md has the classes.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

struct Damage {
  Harm harm = Harm::small;
  // The largest error of a wrong element, over its true value or the output's median if that is
  // larger. Infinite for a wrong shape, or a NaN or an infinity on one side.
  double relative = 0;
};

// Whether each element of the outputs follows from one element of each operand.
bool is_all_elementwise(const Case& c);

// For a case that neither passed nor was declined. Whether it is `open` is the subject's to say.
Damage damage_of(const Case& c, const Expectation& expectation, const Outcome& outcome);

// Gives each finding the harm of its worst result, and puts the most harmful first.
void rank_by_harm(Report& report);

}  // namespace samewise::conformance
