// The parts of the ONNX target that work on protobuf's messages.
#pragma once

#include "target.hpp"

namespace samewise::fuzz {

inline constexpr size_t longest_model = 8192;

Inputs onnx_seeds();
std::vector<std::string> onnx_words();
bool reshape_model(std::string& input, const std::string& other, Choices& choices);

}  // namespace samewise::fuzz
