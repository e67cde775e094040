// From a variant to its case.
#pragma once

#include "conformance/cases/case.hpp"
#include "conformance/cases/onnx/variant.hpp"
#include "conformance/cases/random.hpp"

namespace samewise::conformance::onnx_text {

// Throws if the text cannot be read, or if libonnx or the importer refuses the model.
Case case_for(const Variant& variant, Random& random);

}  // namespace samewise::conformance::onnx_text
