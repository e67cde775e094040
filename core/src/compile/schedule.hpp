// The steps of a run, with the copies that parts need between them, and the memory of each value.
#pragma once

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
  size_t last_step = 0;    // The last one that touches it.
};

struct Operand {
  size_t slot;
  Type type;
  Arrangement arrangement;
  bool is_whole = true;  // The slot as it is, through no view.

  bool is_dense() const { return core::is_dense(type.shape, arrangement.strides); }
};

// A part; or, with none, a copy from one input to one dense output.
struct Step {
  std::unique_ptr<Part> part;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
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
  std::vector<Step> steps;
  std::vector<Transfer> transfers;
  std::vector<int64_t> part_of_node;  // For each node of the placed graph; -1 if it is in none.
};

Schedule make_schedule(const PlacedGraph& placed, const CompileOptions& options);

}  // namespace samewise::core
