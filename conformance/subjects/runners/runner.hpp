// Subjects that are runtimes with ONNX's Python backend interface.
#pragma once

#include "conformance/cases/onnx_case.hpp"
#include "conformance/judge/judge.hpp"
#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

// "onnxruntime", "openvino", or the path of a .py file.
bool names_runner(const std::string& name);

// Starts it in SAMEWISE_PYTHON, or else in the python3 of the PATH. Throws if it is unavailable.
std::unique_ptr<Subject> open_runner(const Context& context, const std::string& name,
                                     const SubjectOptions& options);

// Whether a result is `open`: each element that is out of our bounds is one that ONNX does not
// define, or is as accurate as ONNX asks. An error is allowed only where a result is undefined; a
// crash never is.
bool onnx_allows(const Judge& judge, const Case& c, const Expectation& expectation,
                 const Outcome& outcome, const Cause& cause);

}  // namespace samewise::conformance
