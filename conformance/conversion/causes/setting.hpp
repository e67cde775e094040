// An attribute of a node, or a constant operand of a few numbers. Opsets move some between the two.
#pragma once

#include "conformance/conversion/causes/part.hpp"

namespace samewise::conformance::conversion::causes {

// Nothing stands for an attribute that is not set.
using SettingValue = std::optional<onnx::AttributeValue>;

struct Setting {
  size_t node;
  std::string name;  // The schema's, but "constant" for that of an Add and the like.
  SettingValue value;
  std::optional<size_t> operand = {};
  bool is_default = false;

  // Throws if the value is of another kind.
  void assign(Part& part, const SettingValue& other) const;
  // "`axis` is 1, and the original's is -1".
  std::string change_text(const Part& part, const SettingValue& right) const;
};

// With the defaults of the part's opset, in the order of the nodes.
std::vector<Setting> settings_of(const Part& part);

// None for a string.
Numbers numbers_in(const SettingValue& value);
// Exact, so equal values have equal texts.
std::string value_text(const SettingValue& value);

}  // namespace samewise::conformance::conversion::causes
