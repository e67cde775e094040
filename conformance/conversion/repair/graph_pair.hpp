// The graphs of the two files in one opset, with the tensors at which they can be joined.
#pragma once

#include "conformance/conversion/repair/adaptors.hpp"

namespace samewise::conformance::conversion {

// Unlike in a SteppedModel, an If is one node here, with both its branches.
struct FileGraph {
  onnx::Definition definition = {};
  std::unordered_map<std::string, size_t> makers = {};

  // Null for an input, a weight, or a tensor inside a branch.
  const onnx::Node* maker(const std::string& tensor) const;
  size_t count_ifs() const;
};

// A match of two tensors that are in no branch.
struct Joint {
  std::string original;
  Adaptors adaptors;
  int bits;  // Of the converted tensor's type.
};

struct GraphPair {
  // In the converted model's opset, or in the original's if that is later and has to be. Throws
  // SW_DECLINED if there is no common one.
  GraphPair(const Alignment& alignment, const OpenSizes& sizes);

  FileGraph original;
  FileGraph converted;
  std::unordered_map<std::string, Joint> joints;  // By the converted tensor.
  // For each weight of the original, one of the converted model that has the same elements.
  std::unordered_map<std::string, std::string> same_weights;
  std::string prefix = "restored";  // No name in the converted model starts with it.
};

}  // namespace samewise::conformance::conversion
