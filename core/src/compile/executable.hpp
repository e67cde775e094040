// A compiled graph: all that a run needs, worked out so that the run only adds up addresses.
#pragma once

#include "compile/explanation.hpp"

namespace samewise::core {

// Where a slot lies. A run has a table of base addresses, with entries for each memory's arena,
// each constant, and the inputs and outputs of each routine.
struct Address {
  size_t base;
  int64_t offset;

  bool operator==(const Address&) const = default;
};

// What a run needs in one memory.
struct MemoryNeed {
  Ref<Device> device;  // Null for the host.
  size_t base = 0;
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

// It holds copies of the part's fields that a run reads, so that many small steps fit the cache.
struct BoundStep {
  const ScheduleStep* step;
  size_t first_operand;  // Its inputs, and then its outputs.
  size_t input_count;
  size_t operand_count;
  sw_status (*run)(const sw_run_args*) = nullptr;  // Null unless it is a part.
  void* device_state = nullptr;
  void* program = nullptr;
  const sw_subgraph* subgraph = nullptr;
  size_t device = 0;  // For a part: indices into `devices` and `memories`.
  size_t memory = 0;
  size_t first_body = 0;  // For a control node: an index into `routines`.
};

// The steps of the graph, or of one body.
struct Routine {
  std::vector<BoundStep> steps;
  size_t first_input = 0;  // Indices of base addresses.
  size_t first_output = 0;
};

struct BoundConstant {
  Ref<Tensor> tensor;
  size_t base;
};

}  // namespace samewise::core

struct sw_executable : samewise::core::RefCounted {
  sw_graph ports;  // The inputs and outputs alone.
  std::vector<sw_device*> input_memories;
  std::vector<sw_device*> output_memories;
  // For each input: whether every step that reads it takes any strides.
  std::vector<bool> takes_strides;
  // For each output, an input or -1. A run has the two at one address.
  samewise::core::Ints donations;
  uint32_t max_threads = 1;

  std::vector<samewise::core::Ref<sw_device>> devices;
  std::vector<samewise::core::MemoryNeed> memories;  // The host's is first.
  std::vector<samewise::core::BoundConstant> constants;
  std::vector<samewise::core::ScheduleStep> steps;
  std::deque<samewise::core::Routine> routines;  // The graph's is first.
  std::vector<samewise::core::BoundOperand> operands;
  size_t base_count = 0;
  size_t most_operands = 0;  // Of one step.
  samewise::core::Ref<sw_placement> placement;
};

namespace samewise::core {

using Executable = sw_executable;

Ref<Executable> compile(const Graph& graph, const CompileOptions& options);

}  // namespace samewise::core
