// A fuzz target, as both drivers see it. docs/limits.md says how they are run.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "choices.hpp"

namespace samewise::fuzz {

using Inputs = std::vector<std::string>;

struct Target {
  const char* name;
  // As LLVMFuzzerTestOneInput. It aborts at a finding.
  int (*test)(const uint8_t* data, size_t size);
  Inputs (*seeds)();
  std::vector<std::string> words = {};  // The dictionary.
  // Changes the input's structure, perhaps with a piece of another. False if it has none.
  bool (*reshape)(std::string& input, const std::string& other, Choices& choices) = nullptr;
  // Makes the lengths and checksums right again after a change of bytes.
  void (*repair)(std::string& input) = nullptr;
  size_t longest_input = 4096;
};

Target api_target();
Target npy_target();
Target npz_target();
Target onnx_target();
Target report_target();
Target safetensors_target();

std::span<const Target> all_targets();
// Lists the names and exits if there is no such target.
const Target& target_named(std::string_view name);

// One step of either driver. `change_bytes` is the driver's own mutation, which knows no format.
void mutate(const Target& target, std::string& input, const std::string& other, uint64_t seed,
            void (*change_bytes)(const Target&, std::string&, Choices&));

// Replaces one decimal number of a text by one that is likely to be mishandled.
bool change_a_number(std::string& text, Choices& choices);

inline std::string_view text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace samewise::fuzz
