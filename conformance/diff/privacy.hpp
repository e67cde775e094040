// Keeping the user's inputs and weights out of what `diff` writes.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// Moves what the finding says of the user's numbers to its private fields, and drops its tensors.
void redact(Finding& finding);

// Redacts the finding, and gives it an example with synthetic data if that shows the same
// fault. `whole` is its first case, as it was before shrinking.
void replace_user_data(Finding& finding, const Case& whole, const Judge& judge, Subject& subject,
                       uint64_t seed);

}  // namespace samewise::conformance
