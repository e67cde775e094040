// The choices that follow from an op's schema and from the base of its seed.
#pragma once

#include "conformance/cases/onnx/entry.hpp"

namespace samewise::conformance::onnx_text {

// Also settles the opset of the base.
Entry with_generated_choices(Entry entry);

}  // namespace samewise::conformance::onnx_text
