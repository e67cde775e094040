// What is worked out once for a graph of a model, so that no trace looks anything up by name.
#pragma once

#include <functional>
#include <mutex>

#include "trace/shortcuts.hpp"

namespace samewise::onnx {

struct Plan;
struct Routine;

// One node. Its operands and results are slots of the plan, or `no_index`.
struct Step {
  const Node* node = nullptr;
  const Schema* schema = nullptr;
  // At most one of these three is set. With none, the op is not supported.
  bool is_fixed = false;  // A constant that the plan holds.
  const Lowering* lowering = nullptr;
  const Routine* routine = nullptr;

  Shortcut shortcut = nullptr;
  bool decides_shapes = false;  // It has a shortcut, and its result reaches a shape.
  std::vector<size_t> operands = {};
  std::vector<size_t> results = {};
  std::vector<size_t> expired = {};                      // No later step reads these slots.
  std::vector<std::shared_ptr<const Plan>> bodies = {};  // By attribute name: else before then.
  // If a body draws random numbers, the slot that holds the number of its trip.
  size_t trip = no_index;
  std::shared_ptr<Memo> memo = {};

  bool is_supported() const { return is_fixed || lowering != nullptr || routine != nullptr; }
};

// Each tensor has a slot. The inputs have the first ones.
struct Plan {
  // The definition is in order, and outlives the plan.
  Plan(const Definition& definition, int64_t opset);

  // The plan of the function that defines the step's op, for operands of these types and ranks.
  const Plan& function_for(const Step& step, const std::vector<Port>& operands) const;

  struct Capture {
    size_t slot;
    size_t outer_slot;
  };

  const Definition& definition;
  int64_t opset;
  std::vector<Step> steps;  // One for each node.
  std::vector<size_t> outputs;
  std::vector<Capture> captures;
  // For each slot.
  Items fixed;                       // Weights and constants, also of outer graphs; else unset.
  std::vector<size_t> last_readers;  // The count of steps for an output.
  std::vector<bool> decides_shapes;  // Shape arithmetic leads from it to a structural operand.

 private:
  friend class Planner;
  Plan(const Definition& definition, int64_t opset, class Planner* outer);

  struct Function;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<const Step*, Ints>, std::shared_ptr<const Function>> functions_;
};

// The items of one pass through a plan.
class Frame {
 public:
  // `fetch` gives a slot that an earlier stage filled.
  Frame(const Plan& plan, std::function<Item(size_t)> fetch);
  // For a body, whose captures come from `outer`.
  Frame(const Plan& plan, Items arguments, Frame* outer);

  const Plan& plan() const { return plan_; }
  // As they are: a slot that is fixed or fetched is unset until it is first read.
  const Items& slots() const { return slots_; }
  Item& operator[](size_t slot);
  void store(const Step& step, Items results);
  void set(size_t slot, Item item) { slots_[slot] = std::move(item); }
  Items outputs();

 private:
  const Plan& plan_;
  Items slots_;
  std::function<Item(size_t)> fetch_;
};

}  // namespace samewise::onnx
