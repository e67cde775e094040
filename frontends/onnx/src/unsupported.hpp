#pragma once

#include "trace/block.hpp"

namespace samewise::onnx {

// A line for each op and type that cannot be imported, with where it occurs. Empty if none.
std::string unsupported_text(const Block& block);

}  // namespace samewise::onnx
