// The other values that a runtime may use in place of an attribute's or a small constant's.
#pragma once

#include "conformance/causes/nearby/catalogue.hpp"

namespace samewise::conformance::nearby {

struct OtherValue {
  onnx::AttributeValue value;
  // How it follows from the true one, as a sentence may put it: "reversed". Empty if it does not.
  std::string how = {};
  bool is_usual = false;   // Most models have it, so a rewrite may take it for granted.
  bool is_public = false;  // It does not follow from the true one, which may be the user's.
  Stage stage = Stage::plain;
  // Shown in place of a value that follows from a size, which a shrunk example does not keep.
  std::string formula = {};
};

// `name` is the attribute's or the operand's, of the node `n`.
std::vector<OtherValue> other_values(const Catalogue& c, const NodeFacts& n,
                                     const std::string& name, const onnx::AttributeValue& value);

inline bool names_an_axis(std::string_view name) {
  return has_part(name, "axis") || has_part(name, "axes");
}

}  // namespace samewise::conformance::nearby
