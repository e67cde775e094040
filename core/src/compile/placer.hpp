// Decides who computes each node: expands composites, folds constants, and leaves views to core.
#pragma once

#include "compile/options.hpp"
#include "graph/graph.hpp"

namespace samewise::core {

// The fate of one of the user's nodes, or of a piece of its decomposition.
struct Decision {
  sw_place_kind kind;
  size_t origin;  // The index of the user's node.
  bool is_piece;
  std::string op_name;
  Device* device;
  int64_t bytes;
  int64_t node = -1;  // Its index in the placed graph, if it is there.
};

struct Refusal {
  std::string device;
  std::string reason;
};

// Where a node of the placed graph runs.
struct Seat {
  Device* device = nullptr;  // Null for a view that core does, or a node that nobody takes.
  // A view that goes into each part that reads it, so that it is never written out between parts.
  bool follows_readers = false;
};

struct PlacedGraph {
  Graph graph;  // The user's inputs and outputs, with only such nodes as a run needs.
  std::vector<Seat> seats;
  std::vector<Decision> decisions;
  std::vector<std::vector<Refusal>> refusals;  // For each of the user's nodes.
};

void place(const Graph& source, const CompileOptions& options, PlacedGraph& placed);

// Gives each view to a neighbour's backend where that saves a copy or joins two parts.
void seat_views(const CompileOptions& options, PlacedGraph& placed);

// The results of a node whose operands are all known, or nothing if it should stay in the graph.
// A view needs no device.
std::vector<Ref<Constant>> fold(const Node& node, Device* device, const CompileOptions& options);

}  // namespace samewise::core
