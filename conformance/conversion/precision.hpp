// How finely a converted model holds its numbers.
#pragma once

#include "conformance/conversion/match.hpp"
#include "conformance/conversion/stepped_model.hpp"

namespace samewise::conformance::conversion {

struct Precision {
  double roundoff = 0;        // Of the narrowest float among the tensors and weights.
  bool is_quantised = false;  // Some of those are.

  static Precision of_node(const SteppedModel& model, size_t node);
  Precision& operator|=(const Precision& other);
};

// Of a tensor of integers, from the node that quantised it. Nothing if that has no one constant
// scale.
std::optional<Quantisation> quantisation_of(const SteppedModel& model, const std::string& tensor);

// Likewise of an output, or of an input from the first node that reads it.
std::optional<Quantisation> quantisation_of_port(const onnx::Model& model, const onnx::Port& port);

// Whether the tensor is only on its way through a cast or a quantisation, which belongs to the node
// that made it.
bool awaits_conversion(const SteppedModel& model, const std::string& tensor);

}  // namespace samewise::conformance::conversion
