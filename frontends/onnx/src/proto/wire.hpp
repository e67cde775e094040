// Keeps the weights out of protobuf's parser, which would copy them.
#pragma once

#include <string>
#include <string_view>

namespace samewise::onnx {

// Keys of `external_data` that give a range of the model's own file.
inline constexpr std::string_view own_offset_key = "samewise.offset";
inline constexpr std::string_view own_length_key = "samewise.length";

// In the file, and again once functions are inlined.
inline constexpr size_t most_model_nodes = size_t{1} << 22U;

// Whether each field of a message ends inside it. Protobuf trusts an inner message's length, and
// reserves memory for the strings that would fit in that.
bool has_complete_fields(std::string_view message);

// Throws if the ModelProto has too many nodes, or nests too deeply. Protobuf would first take some
// hundred bytes for each node, and would not say why it fails.
void check_model_limits(std::string_view content);

// The same ModelProto, in which each large tensor has those two keys in place of its elements.
// It checks the extent, and reads no more of the content than the fields' headers.
std::string without_weights(std::string_view content);

}  // namespace samewise::onnx
