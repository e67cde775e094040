// Keeping the user's inputs and weights out of what `diff` writes.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// Moves what the finding says of the user's numbers to its private fields, and drops its tensors.
void redact(Finding& finding);

// The finding with this case as its example. Nothing if the outcome is not of the same fault.
using SameFault = std::function<std::optional<Finding>(const Case&, const Outcome&)>;

// Redacts the finding, and gives it an example with synthetic data if that shows the same
// fault. `whole` is its first case, as it was before shrinking.
void replace_user_data(Finding& finding, const Case& whole, Subject& subject, uint64_t seed,
                       const SameFault& same_fault);

// For a finding that broke no bound, which is recognised by the size of its error.
SameFault error_as_large(const Finding& real, const Judge& judge, Subject& subject, uint64_t seed);

}  // namespace samewise::conformance
