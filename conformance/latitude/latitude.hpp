// What a runner is allowed. A plugin gets our lowering of an ONNX node, and is held to the bounds
// of that; a runner may use any formula. docs/runners.md states each rule.
#pragma once

#include "conformance/judge/judge.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

// What a correct runtime may give for the case's `onnx_model` on the case's inputs. It holds
// `judge.expect(c)`, and is just that for a case with no such model. The model is traced again, so
// it follows new inputs even where results are constants of the case, as those of NonZero are.
Expectation runner_expectation(const Judge& judge, const Case& c);

inline Expectation expectation_for(const Judge& judge, const Subject& subject, const Case& c) {
  return subject.info().is_runner ? runner_expectation(judge, c) : judge.expect(c);
}

// Whether a result is `open`: each element that is out of bounds is one that ONNX does not define,
// or is as accurate as ONNX asks. An error is allowed only where a result is undefined; a crash
// never is.
bool onnx_allows(const Judge& judge, const Case& c, const Expectation& expectation,
                 const Outcome& outcome, const Cause& cause);

}  // namespace samewise::conformance
