// A placement in terms of the model's own nodes, each of which may be several of the graph's.
#pragma once

#include <samewise/onnx/session.hpp>

namespace samewise::cli {

struct NodePlace {
  onnx::Names devices;   // Those that compute some of it at each run.
  onnx::Names pieces;    // The ops of a composite that was expanded.
  onnx::Names refusals;  // "legacy declined conv: ...".
  bool is_folded = false;
  bool is_view = false;
  bool is_nowhere = false;
};

// One for each node of the model.
std::vector<NodePlace> node_places(const onnx::Trace& trace, const Placement& placement);

// The devices that compute any node, in the order in which they first do.
onnx::Names devices_used(const std::vector<NodePlace>& places);

// "onednn computes 120 nodes; 2 of 122 (1.6%) fell to the reference".
std::string places_summary(const std::vector<NodePlace>& places);

}  // namespace samewise::cli
