// Gives tensors other names.
#pragma once

#include <functional>
#include <samewise/onnx/definition.hpp>

namespace samewise::conformance::conversion {

using Renaming = std::function<std::string(const std::string&)>;

// Also in bodies. One that defines a name again has it changed throughout, which means the same.
void rename_tensors(onnx::Node& node, const Renaming& renamed);
void rename_tensors(onnx::Definition& graph, const Renaming& renamed);

}  // namespace samewise::conformance::conversion
