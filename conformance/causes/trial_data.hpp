// Fresh inputs, on which a cause has to predict what the subject does.
#pragma once

#include "conformance/cases/case.hpp"
#include "conformance/cases/random.hpp"

namespace samewise::conformance {

// The first two keep the kind of data, so the true cause must show on them too. The next two are
// plain: they hold no special value to blame. The others only tell rivals apart.
enum class TrialData { shuffled, perturbed, small_integers, random, ties, huge, tiny, special };

// The same nodes on other numbers. Nothing if those break a rule of the case's ONNX model.
std::optional<Case> with_trial_data(const Case& c, TrialData kind, Random& random);

}  // namespace samewise::conformance
