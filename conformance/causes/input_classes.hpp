// Finds the kind of input value that a fault needs, by taking such values out.
#pragma once

#include "conformance/cases/random.hpp"
#include "conformance/causes/evidence.hpp"

namespace samewise::conformance {

class Registry;

// NaN, infinities, subnormals or large values, if the subject is right without them and wrong with
// them: on this case, and on fresh inputs like its own.
std::optional<Cause> input_class_cause(const Judge& judge, Subject& subject, const Case& c,
                                       Random& random);

// Whether a case that fails is right without the values that this cause blames. Nothing for a cause
// of another kind.
std::optional<bool> needs_input_class(const Judge& judge, Subject& subject, const Case& c,
                                      const Cause& cause);

void add_input_classes(Registry& r);

}  // namespace samewise::conformance
