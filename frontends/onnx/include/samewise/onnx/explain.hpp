// Where a model's nodes run, and why.
#pragma once

#include <samewise/cpp/executable.hpp>
#include <samewise/onnx/model.hpp>

namespace samewise::onnx {

// One node of the model, which may be several of a graph.
struct NodePlace {
  std::string name;
  std::string op_type = {};
  std::string result = {};  // "f32 1x1000"; empty if it is no tensor.
  Names devices = {};       // Those that compute some of it at each run.
  Names pieces = {};        // The ops of a composite that was expanded.
  Names refusals = {};      // "legacy declined conv: ...".
  bool is_folded = false;
  bool is_view = false;
  bool is_nowhere = false;
  bool is_control = false;  // Core runs its bodies.
  bool is_cut = false;      // It needs data, so the graph is cut before it.

  // "onednn", "a view", "NOWHERE".
  std::string text() const;
};

struct CopyPlace {
  std::string made_by;
  uint64_t bytes;
  std::string from;
  std::string to;
};

struct Explanation {
  std::vector<NodePlace> nodes;
  std::vector<CopyPlace> copies;
};

// Succeeds even if some nodes find no backend. What shapes depend on is computed on the reference.
Explanation explain(const Context& context, const Model& model, const Tensors& inputs,
                    const CompileOptions& options = {});

// The nodes that these executables of a session compute, with only their names and devices.
std::vector<NodePlace> computed_places(const std::vector<Executable>& executables);

// The devices that compute any node, in the order in which they first do.
Names devices_used(const std::vector<NodePlace>& places);

// "backends: onednn (120 nodes), reference (2 nodes); 2 of 122 computed nodes fell to ...".
std::string places_summary(const std::vector<NodePlace>& places);

}  // namespace samewise::onnx
