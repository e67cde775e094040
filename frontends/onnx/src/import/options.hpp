// Attributes and operands of ops that libonnx has no schema for, and so no defaults or checks.
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

inline int64_t choice_or(Call& call, std::string_view name, int64_t absent,
                         std::initializer_list<std::pair<std::string_view, int64_t>> choices) {
  return call.has(name) ? call.choice(name, choices) : absent;
}

// Empty if the operand is left out.
inline Value optional_operand(const Call& call, size_t index) {
  return call.has(index) ? call.operand(index) : Value();
}

// For a count, such as that of the heads. The limit keeps products of two from overflowing.
inline int64_t positive_integer(Call& call, std::string_view name) {
  const int64_t count = call.integer(name);
  if (count < 1 || count > INT32_MAX) invalid("\"{}\" is {}, not 1 to 2^31 - 1", name, count);
  return count;
}

// For an attribute whose other values ask for something that is not imported.
inline void require_integer(Call& call, std::string_view name, int64_t usual) {
  if (call.integer(name, usual) != usual) {
    unsupported("this value of the attribute \"{}\" is not supported", name);
  }
}

// ONNX Runtime adds operands to its ops without a new version. One that we do not know of must
// not be passed over.
template <Values (*Lower)(Call&), size_t Count>
Values taking(Call& call) {
  for (size_t i = Count; i < call.node().inputs.size(); ++i) {
    if (call.has(i)) unsupported("operand {} (\"{}\") is not supported", i, call.node().inputs[i]);
  }
  return Lower(call);
}

}  // namespace samewise::onnx
