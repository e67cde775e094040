// Decides who computes each node: expands composites, folds constants, and leaves views to core.
#pragma once

#include "compile/options.hpp"
#include "graph/graph.hpp"

namespace samewise::core {

struct PlacedControl;

// What was decided for one of the user's nodes, or for a piece of its decomposition.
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
struct Assignment {
  Device* device = nullptr;  // Null for what core does, or a node that nobody takes.
  // A view that goes into each part that reads it, so that it is never written out between parts.
  bool follows_readers = false;
  std::shared_ptr<const PlacedControl> control;  // For a control node.
};

struct PlacedGraph {
  Graph graph;  // The user's inputs and outputs, and only the nodes that a run needs.
  std::vector<Assignment> assignments;
  std::vector<Decision> decisions;
  std::vector<std::vector<Refusal>> refusals;  // For each of the user's nodes.
};

struct PlacedBody {
  std::shared_ptr<const Graph> source;
  CompileOptions options;  // The carried inputs are donated to their outputs.
  PlacedGraph placed;
};

// How a control node uses its operands: first a cond's predicate, then carried values, sequences
// and invariants.
struct ControlSignature {
  sw_op op;
  size_t carried = 0;
  size_t sequences = 0;
  int64_t length = 0;
  bool reverse = false;

  static ControlSignature of(const Node& node);
  // The operand that is the first input of the bodies.
  size_t first_input() const { return op == SW_OP_COND ? 1 : 0; }
};

// Invariants that are constants have moved into the bodies, and the placed node lacks them.
struct PlacedControl {
  ControlSignature signature;
  std::deque<PlacedBody> bodies;
  std::vector<Device*> operand_memories;
  std::vector<Device*> result_memories;
};

void place(const Graph& source, const CompileOptions& options, PlacedGraph& placed);

// Puts each operand and result in the memory where the bodies use it, and fills in their options.
void choose_memories(PlacedControl& control);

// The constant that a value is, or is a broadcast of; else null.
const Value* constant_behind(const Value* value);

// Gives each view to a neighbour's backend where that saves a copy or joins two parts.
void assign_views(const CompileOptions& options, PlacedGraph& placed);

// The results of a node whose operands are all known, or nothing if it should stay in the graph.
// A view needs no device.
std::vector<Ref<Constant>> fold(const Node& node, Device* device, const CompileOptions& options);

}  // namespace samewise::core
