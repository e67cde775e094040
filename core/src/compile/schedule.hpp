// The steps of a run, with the copies that parts need between them, and the memory of each value.
#pragma once

#include <map>

#include "compile/part.hpp"

namespace samewise::core {

// A run of bytes that holds one value, which views of it may share.
struct Slot {
  enum Kind : uint8_t { input, output, constant, temporary };
  Kind kind;
  Device* memory;
  int64_t bytes;
  size_t port = 0;         // For an input or an output: which.
  Ref<Constant> elements;  // For a constant.
  int64_t last_step = -1;  // The last one that touches it.
  // For a temporary that ends up in a donated input: that input's slot, where it is best made.
  int64_t donor = -1;
};

struct Operand {
  size_t slot;
  Type type;
  StridedLayout layout;
  bool is_whole = true;  // False for a view of the slot.

  bool is_dense() const { return core::is_dense(type.shape, layout.strides); }
};

struct ControlStep;

// A part, or a control node; or, with neither, a copy from one input to one dense output.
struct ScheduleStep {
  std::unique_ptr<Part> part;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::unique_ptr<ControlStep> control;
  Ints origins;  // For each of its nodes, the user's node that it comes from.
};

// A copy between two memories, for `explain`.
struct Transfer {
  std::string name;
  Device* from;
  Device* to;
  int64_t bytes;
};

struct Schedule {
  std::vector<Slot> slots;
  std::vector<ScheduleStep> steps;
  std::vector<Transfer> transfers;
  // For each node of the placed graph: its part or -1, and its step if it is a control node.
  std::vector<int64_t> part_of_node;
  std::map<size_t, const ControlStep*> control_of_node;
  size_t input_count = 0;
  size_t output_count = 0;
};

// Its step's inputs are the node's operands, of which it overwrites the carried ones. The outputs
// are the other results; for a `while`, the condition's. All are dense.
struct ControlStep {
  ControlSignature signature;
  std::vector<Schedule> bodies;
};

Schedule make_schedule(const PlacedGraph& placed, const CompileOptions& options);

}  // namespace samewise::core
