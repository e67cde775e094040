// Nodes that one backend compiles and runs together.
#pragma once

#include "compile/placer.hpp"

namespace samewise::core {

struct NodeGroup {
  Device* device;                  // Null for a single node that is on no backend.
  std::vector<const Node*> nodes;  // In the graph's order.
};

// Groups the placed nodes into parts, and puts those in an order in which they can run.
std::vector<NodeGroup> partition(const PlacedGraph& placed);

class Part {
 public:
  // `is_needed_outside` tells, for a value's id, whether another part or the caller reads it.
  Part(const NodeGroup& group, const std::vector<bool>& is_needed_outside, Values& out_inputs,
       Values& out_outputs);
  ~Part();

  // For each output, `may_reuse` has an input's index or -1. Those that the backend does not use
  // become -1.
  void compile(Ints& may_reuse, const CompileOptions& options);

  Device& device() const { return *device_; }
  const sw_subgraph& subgraph() const { return subgraph_; }
  void* program() const { return program_; }
  int64_t workspace_size() const { return workspace_size_; }
  const Graph& graph() const { return graph_; }
  // `conv "stem" and 12 more nodes`.
  std::string label() const;

 private:
  Ref<Device> device_;
  Graph graph_;
  Ints may_reuse_;
  sw_subgraph subgraph_{};
  bool is_compiled_ = false;
  void* program_ = nullptr;
  int64_t workspace_size_ = 0;
  std::vector<const sw_value*> inputs_;
};

}  // namespace samewise::core
