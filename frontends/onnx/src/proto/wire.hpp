// Keeps the weights out of protobuf's parser, which would copy them.
#pragma once

#include <string>
#include <string_view>

namespace samewise::onnx {

// Keys of `external_data` that give a range of the model's own file.
inline constexpr std::string_view own_offset_key = "samewise.offset";
inline constexpr std::string_view own_length_key = "samewise.length";

// The same ModelProto, in which each large tensor has those two keys in place of its elements.
// It reads no more of the content than the fields' headers.
std::string without_weights(std::string_view content);

}  // namespace samewise::onnx
