// A compiled subgraph as plain data: buffers, and the launches and library calls that fill them.
#pragma once

#include <array>
#include <cstring>
#include <memory>
#include <string>
#include <variant>

#include "plan/view.hpp"

namespace samewise::cuda {

class ConvEngine;
class ConvSelector;
class GemmEngine;
class GemmSelector;

struct KernelCall {
  Kernel kernel;
  int variant;
  std::string arguments;  // The bytes of the kernel's struct, without addresses.
};

// How the matrices of a batch lie in memory.
struct Matrices {
  bool is_column_major;
  int leading;  // The step between rows, or between columns.
  int64_t step;

  auto operator<=>(const Matrices&) const = default;
};

// Operands: a, b, and the dense result.
struct GemmCall {
  sw_dtype dtype, result_type;
  sw_allow allow;
  int batch, m, k, n;
  Matrices a, b;

  auto operator<=>(const GemmCall&) const = default;
};

// Operands: as GemmOperand numbers them.
struct FusedGemmCall {
  std::shared_ptr<const GemmEngine> engine;
};

// Operands: as ConvOperand numbers them.
struct ConvCall {
  std::shared_ptr<const ConvEngine> engine;
};

// An address that is known at each run. Without a buffer it is null.
struct BufferRef {
  int buffer = View::no_buffer;
  int64_t byte_offset = 0;

  BufferRef() = default;
  BufferRef(const View& view) {
    if (view.count() == 0) return;
    buffer = view.buffer;
    byte_offset = view.offset * view.element_size();
  }
};

struct Step {
  std::variant<KernelCall, GemmCall, FusedGemmCall, ConvCall> call;
  std::vector<BufferRef> operands;
  // The buffers that it reads only where it writes `result`, so that one of them may be that.
  std::vector<int> in_place = {};
  int result = View::no_buffer;
  bool only_copies = false;  // All of the one buffer in `in_place`.
};

// The step's addresses, given one for each buffer.
inline std::array<char*, max_operands> operands_of(const Step& step,
                                                   std::span<char* const> addresses) {
  std::array<char*, max_operands> operands{};
  for (size_t i = 0; i < step.operands.size(); ++i) {
    const BufferRef& place = step.operands[i];
    if (place.buffer != View::no_buffer) operands[i] = addresses[place.buffer] + place.byte_offset;
  }
  return operands;
}

template <class Arguments>
Step kernel_step(Arguments arguments, int64_t items, std::vector<BufferRef> operands,
                 int variant = 0) {
  arguments.launch.items = items;
  const std::string bytes(reinterpret_cast<const char*>(&arguments), sizeof arguments);
  return {KernelCall{Arguments::kernel, variant, bytes}, std::move(operands)};
}

struct Buffer : sdk::Buffer {
  // A constant is a copy of `source`, or what the steps of `recipe` make of other constants, once.
  // Operand 0 of each is in the constant itself. Equal keys mean equal bytes.
  const sw_value* source = nullptr;
  std::vector<Step> recipe = {};
  std::string key = {};
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  int64_t workspace_size = 0;
  // For each output: whether it has the memory of its `may_reuse` input, and so starts as that.
  std::vector<bool> reuses;
};

// What a plan is made for.
struct Target {
  ConvSelector& conv;
  GemmSelector* gemm;  // Null without a card, which cuBLASLt needs.
  int major = 0;       // Of the compute capability.
};

// Why no plan can hold the node, or nothing.
std::optional<std::string> refusal_of(const Node& node, sw_allow allow);
Plan make_plan(const sw_subgraph& subgraph, const Target& target);

// What cudaMalloc gives, and so all that a library may expect of a workspace.
inline int64_t aligned_size(int64_t bytes) { return rounded_up(bytes, 256); }

}  // namespace samewise::cuda
