#pragma once

#include "trace/plan.hpp"

namespace samewise::onnx {

// A line for each op and type that cannot be imported, with where it occurs. Empty if none.
std::string gaps_text(const Plan& plan);

}  // namespace samewise::onnx
