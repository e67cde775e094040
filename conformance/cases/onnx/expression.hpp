// Variables in text, and arithmetic on them. Each function throws at what it cannot read.
#pragma once

#include "conformance/cases/onnx/variant.hpp"

namespace samewise::conformance::onnx_text {

// With each $NAME and ${EXPRESSION} replaced.
std::string substituted(const Variant& variant, std::string_view text);

double value_of(const Variant& variant, std::string_view expression);

struct ElementType {
  std::string name;    // As in ids: "f32", "int4".
  int64_t number = 0;  // ONNX's.
  sw_dtype dtype = 0;  // For a packed type, that of one unpacked element.
  int packed_bits = 0;
};
// From ONNX's name, or from a variable that holds one.
ElementType type_named(const Variant& variant, const std::string& name);

}  // namespace samewise::conformance::onnx_text
