// Keeping a model's weights out of what a finding shows and writes.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/report.hpp"

namespace samewise::conformance {

// Gives the finding an example with made-up weights, if those show the same fault. False if it
// still has weights that may be the model's. `whole` is its first case, as it was before shrinking.
bool disguise_weights(Finding& finding, const Case& whole, const Judge& judge, Subject& subject,
                      uint64_t seed);

}  // namespace samewise::conformance
