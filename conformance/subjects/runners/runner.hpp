// Subjects that are runtimes with ONNX's Python backend interface.
#pragma once

#include "conformance/subjects/subject.hpp"

namespace samewise::conformance {

// "onnxruntime", "openvino", or the path of a .py file.
bool names_runner(const std::string& name);

// Starts it in SAMEWISE_PYTHON, or else in the python3 of the PATH. Throws if it is unavailable.
std::unique_ptr<Subject> open_runner(const Context& context, const std::string& name,
                                     const SubjectOptions& options);

// The bytes of the ONNX file that a runner gets for a case. Throws SW_DECLINED if ONNX cannot say
// the same.
std::string onnx_model_of(const Case& c);

}  // namespace samewise::conformance
