// A compiled graph: all that a run needs, worked out so that the run only adds up addresses.
#pragma once

#include "compile/explanation.hpp"

namespace samewise::core {

// Where a slot lies. A run has a table of base addresses: one for each of the executable's
// memories, then its inputs, its outputs, and its constants.
struct Address {
  size_t base;
  int64_t offset;
};

// What a run needs in one memory.
struct MemoryNeed {
  Ref<Device> device;  // Null for the host.
  int64_t arena = 0;
  int64_t workspace = 0;
};

// An operand, ready to hand to a backend once its base is known.
struct BoundOperand {
  sw_view view;
  size_t base;
  size_t memory;
  int64_t strided_input = -1;  // The input whose strides it takes at each run, if any.
};

struct BoundStep {
  const Step* step;
  size_t first_operand;  // Its inputs, and then its outputs.
  size_t device;         // For a part: indices into `devices` and `memories`.
  size_t memory;
};

}  // namespace samewise::core

struct sw_executable : samewise::core::Counted {
  sw_graph ports;  // The inputs and outputs alone.
  std::vector<sw_device*> input_memories;
  std::vector<sw_device*> output_memories;
  // For each input: whether every step that reads it takes any strides.
  std::vector<bool> takes_strides;
  uint32_t max_threads = 1;

  std::vector<samewise::core::Ref<sw_device>> devices;
  std::vector<samewise::core::MemoryNeed> memories;  // The host's is first.
  std::vector<samewise::core::Ref<sw_tensor>> constants;
  std::vector<samewise::core::Step> steps;
  std::vector<samewise::core::BoundStep> bound_steps;
  std::vector<samewise::core::BoundOperand> operands;
  size_t most_operands = 0;  // Of one step.
  samewise::core::Ref<sw_placement> placement;

  size_t input_base(size_t index) const { return memories.size() + index; }
  size_t output_base(size_t index) const { return input_base(input_memories.size()) + index; }
  size_t constant_base(size_t index) const { return output_base(output_memories.size()) + index; }
};

namespace samewise::core {

using Executable = sw_executable;

Ref<Executable> compile(const Graph& graph, const CompileOptions& options);

}  // namespace samewise::core
