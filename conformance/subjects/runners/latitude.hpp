// Whether a runner's result is `open`. What ONNX leaves undefined is in each op's record.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

// Whether each element that is out of our bounds is one that ONNX does not define, or is as
// accurate as ONNX asks. An error is allowed only where a result is undefined; a crash never is.
bool onnx_allows(const Judge& judge, const Case& c, const Expectation& expectation,
                 const Outcome& outcome, const Cause& cause);

}  // namespace samewise::conformance
