// Changes to a case's ONNX model that find out what a failure depends on. The model stays valid.
#pragma once

#include "conformance/judge/judge.hpp"

namespace samewise::conformance {

using CaseTest = std::function<bool(const Case&)>;

// As `shrunk`, by dropping outputs, attributes and optional operands, and by cutting sizes.
Case onnx_shrunk(const Case& c, const CaseTest& still_fails, double budget);

// The attributes and optional operands of the case's model or export without which it `is_right`.
std::vector<std::string> needed_settings(const Case& c, const CaseTest& is_right);

// With inputs in place of the weights, but for those that decide a shape. Nothing if it has none.
std::optional<Case> with_weights_as_inputs(const Case& c);

}  // namespace samewise::conformance
