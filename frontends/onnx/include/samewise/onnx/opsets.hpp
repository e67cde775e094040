// Which opsets are known, and what is assumed of a later one.
#pragma once

#include <samewise/onnx/definition.hpp>

namespace samewise::onnx {

inline constexpr int64_t newest_opset = 29;

// A model of a later opset is read as one of the newest known. This is the sentence that tells its
// user so, and is empty for any other model.
std::string opset_assumption(const Definition& definition);

}  // namespace samewise::onnx
