// An ONNX graph as a list of instructions on numbered slots. It is built once, as the model is
// loaded, so that no trace looks anything up by name.
#pragma once

#include <functional>
#include <mutex>

#include "trace/shape_arithmetic.hpp"

namespace samewise::onnx {

struct Block;
class BlockBuilder;
struct InterpretedOp;

// One node. Its operands and results are slots of the block, or `no_index`.
struct Instruction {
  const Node* node = nullptr;
  const Schema* schema = nullptr;
  // At most one of these three is set. With none, the op is not supported.
  bool is_constant = false;  // A constant that the block holds.
  const Lowering* lowering = nullptr;
  const InterpretedOp* interpreted = nullptr;

  ShapeOp shape_op = nullptr;
  bool decides_shapes = false;  // It has a ShapeOp, and its result reaches a shape.
  // Those of a random op end with the iteration of each Loop, Scan and SequenceMap around it.
  std::vector<size_t> operands = {};
  std::vector<size_t> results = {};
  std::vector<size_t> dead_slots = {};                    // No later instruction reads these slots.
  std::vector<std::shared_ptr<const Block>> bodies = {};  // Sorted by name: `else`, then `then`.
  // If a body draws random numbers, the slot that holds the number of its iteration.
  size_t iteration = no_index;
  std::shared_ptr<Memo> memo = {};

  bool is_supported() const { return is_constant || lowering != nullptr || interpreted != nullptr; }
};

// Each tensor has a slot. The inputs have the first ones.
struct Block {
  // The definition is in order, and outlives the block.
  Block(const Definition& definition, int64_t opset, BlockBuilder* outer = nullptr);

  // The block of the function that defines the instruction's op, for operands of these types and
  // ranks.
  const Block& function_for(const Instruction& instruction,
                            const std::vector<Port>& operands) const;

  struct Capture {
    size_t slot;
    size_t outer_slot;
  };

  const Definition& definition;
  int64_t opset;
  std::vector<Instruction> instructions;  // One for each node.
  std::vector<size_t> outputs;
  std::vector<Capture> captures;
  // For each slot.
  OnnxValues constants;              // Weights and constants, also of outer graphs; else unset.
  std::vector<size_t> last_readers;  // The count of instructions for an output.
  std::vector<bool> decides_shapes;  // Shape arithmetic leads from it to a structural operand.

 private:
  struct Function;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<const Instruction*, Ints>, std::shared_ptr<const Function>> functions_;
};

// The shape of a Loop's iteration number: a scalar, unless the body declares a vector, as some
// exporters do and ONNX Runtime follows.
inline Shape iteration_shape(const Definition& body) {
  const bool is_vector =
      !body.inputs.empty() && body.inputs[0].shape && body.inputs[0].shape->size() == 1;
  return is_vector ? Shape{1} : Shape();
}

// A line for each op and type that cannot be imported, with where it occurs. Empty if none.
std::string unsupported_text(const Block& block);

// The values of one pass through a block.
class Frame {
 public:
  // `fetch` gives a slot that an earlier stage filled.
  Frame(const Block& block, std::function<OnnxValue(size_t)> fetch);
  // For a body, whose captures come from `outer`.
  Frame(const Block& block, OnnxValues arguments, Frame* outer);

  const Block& block() const { return block_; }
  // As they are: a slot that is constant or fetched is unset until it is first read.
  const OnnxValues& slots() const { return slots_; }
  OnnxValue& operator[](size_t slot);
  void store(const Instruction& instruction, OnnxValues results);
  void set(size_t slot, OnnxValue item) { slots_[slot] = std::move(item); }
  OnnxValues outputs();

 private:
  const Block& block_;
  OnnxValues slots_;
  std::function<OnnxValue(size_t)> fetch_;
};

}  // namespace samewise::onnx
