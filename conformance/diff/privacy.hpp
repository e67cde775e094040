// Keeping the user's inputs and weights out of what `diff` writes.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// Moves what the finding says of the user's numbers to its private fields, and drops its tensors.
void redact(Finding& finding);

// Withholds the finding's own example, and gives it one with made-up data if that shows the same
// fault. `whole` is its first case, as it was before shrinking.
void disguise(Finding& finding, const Case& whole, const Judge& judge, Subject& subject,
              uint64_t seed);

// A subject's own words, with "#" for each number.
std::string without_numbers(const std::string& message);
// The cause, with "#" for each number in the part of its text that describes the data.
Cause without_numbers(Cause cause);

}  // namespace samewise::conformance
