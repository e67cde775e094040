// An original that overflows its own type says little of any conversion, whether the two agree or
// not.
#pragma once

#include "conformance/conversion/stepped_model.hpp"
#include "conformance/diff/overflow.hpp"

namespace samewise::conformance::conversion {

// Whether a sample is worth a run of its own to find one.
bool is_prone_to_overflow(const SplitModel& original, const Tensors& outputs);

// As `diff` finds it in one model. The original must be recorded.
std::optional<Overflow> harmful_overflow(const Judge& judge, const SteppedModel& original,
                                         double tolerance);

}  // namespace samewise::conformance::conversion
