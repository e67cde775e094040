// The functions that a model defines, and how large they would make its graph.
#pragma once

#include "proto/messages.hpp"

namespace samewise::onnx {

using ProtoNodes = google::protobuf::RepeatedPtrField<pb::NodeProto>;

class LocalFunctions {
 public:
  LocalFunctions() = default;
  // The model outlives this.
  explicit LocalFunctions(const pb::ModelProto& model);

  // Null if the node is no call.
  const pb::FunctionProto* called_by(const pb::NodeProto& node) const;

  // Calls that double at each level make a huge graph from a small file. This throws for those,
  // and for a function that calls itself, in a time that follows from the size of the file.
  void check_expansion(const pb::GraphProto& graph) const;

 private:
  // The domain, the name and the overload.
  std::map<std::array<std::string_view, 3>, const pb::FunctionProto*> functions_;
};

// Throws if calls and subgraphs together nest too deeply.
void check_call_depth(size_t depth);

}  // namespace samewise::onnx
