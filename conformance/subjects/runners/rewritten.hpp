// What an optimiser gives for a case: its rewritten model, run on the reference.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

// `rewritten` is the bytes of an ONNX file, or empty if the optimiser changed nothing. A model that
// cannot be imported is declined, and one that is invalid is an error.
Outcome run_rewritten(const Judge& judge, const Case& c, const std::string& rewritten);

}  // namespace samewise::conformance
