// Changes to the inputs and weights of a graph.
#pragma once

#include <onnx/onnx_pb.h>

#include "choices.hpp"

namespace samewise::fuzz {

namespace pb = ::onnx;

// Small or wild.
int64_t some_integer(Choices& choices);
float some_float(Choices& choices);

// Changes a type, a size or an element, or where a tensor comes from.
void change_tensors(pb::GraphProto& graph, Choices& choices);
void change_element(pb::TensorProto& tensor, Choices& choices);

void add_small_weight(pb::GraphProto& graph, const std::string& name, Choices& choices);
// A weight or an input.
void add_scalar(pb::GraphProto& graph, const std::string& name, int type, Choices& choices);

}  // namespace samewise::fuzz
