// The nodes that take a tensor from the original's form to the converted model's, and back.
#pragma once

#include "conformance/conversion/repair/open_sizes.hpp"

namespace samewise::conformance::conversion {

// Its first operand is the result of the node before it.
struct AdaptorNode {
  std::string op_type;
  onnx::AttributeMap attributes = {};
  std::vector<onnx::Weight> further_operands = {};
  std::string domain = {};
};
using Adaptor = std::vector<AdaptorNode>;

// Either is missing if it would freeze a size, or if the match only holds for the sample's sizes.
struct Adaptors {
  std::optional<Adaptor> to_converted = {};
  std::optional<Adaptor> to_original = {};

  static Adaptors of(const std::string& converted_name, const Match& match, const OpenSizes& sizes,
                     int64_t opset);
};

}  // namespace samewise::conformance::conversion
