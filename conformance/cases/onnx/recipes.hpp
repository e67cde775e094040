// The cases that are written as ONNX text: the families "onnx" and "pattern".
#pragma once

#include "conformance/cases/recipe.hpp"

namespace samewise::conformance {

// Says which of them to list, since listing all takes time. Each part narrows the list.
struct OnnxFilter {
  Level level = Level::quick;
  bool has_runner = true;  // Otherwise only those that are for plugins too.
  // Families, and ONNX ops with or without their domain. Empty means all.
  std::vector<std::string> names = {};
  // An id, or its leading parts. The list has at least those.
  std::string id = {};
};

Recipes onnx_recipes(const OnnxFilter& filter);

// Whether "com.microsoft.Gelu" is meant by that, or by "Gelu".
bool names_onnx_op(std::string_view name, std::string_view op);

}  // namespace samewise::conformance
