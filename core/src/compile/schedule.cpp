#include "compile/schedule.hpp"

namespace samewise::core {
namespace {

std::vector<bool> values_needed_outside(const PlacedGraph& placed,
                                        const std::vector<NodeGroup>& groups) {
  const Graph& graph = placed.graph;
  std::vector<bool> needed(graph.values().size());
  for (size_t i = 0; i < graph.outputs().size(); ++i) needed[graph.outputs()[i].id] = true;
  std::vector<const NodeGroup*> latest_group(graph.nodes().size());
  for (const NodeGroup& group : groups) {
    for (const Node* node : group.nodes) {
      latest_group[node->index] = &group;
      for (const Value* operand : node->operands) {
        if (operand->producer != nullptr && latest_group[operand->producer->index] != &group) {
          needed[operand->id] = true;
        }
      }
    }
  }
  return needed;
}

class Scheduler {
 public:
  Scheduler(const PlacedGraph& placed, const CompileOptions& options)
      : placed_(placed), graph_(placed.graph), options_(options), copies_(graph_.values().size()) {}

  Schedule build() && {
    schedule_.part_of_node.assign(graph_.nodes().size(), -1);
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      const Value& input = graph_.inputs()[i];
      copies_[input.id] = {new_operand(input.type, options_.input_memories[i], Slot::input, i)};
    }
    const std::vector<NodeGroup> groups = partition(placed_);
    const std::vector<bool> needed = values_needed_outside(placed_, groups);
    for (const NodeGroup& group : groups) {
      if (group.device != nullptr) {
        add_part(group, needed);
      } else if (group.nodes[0]->is_view()) {
        add_view(*group.nodes[0]);
      } else {
        // Nobody takes it. The schedule will never run, but it is still explained.
        for (const Value* result : group.nodes[0]->results) {
          copies_[result->id] = {new_operand(result->type, nullptr)};
        }
      }
    }
    for (size_t i = 0; i < graph_.outputs().size(); ++i) add_output(i);
    return std::move(schedule_);
  }

 private:
  Device* memory(const Operand& operand) const { return schedule_.slots[operand.slot].memory; }

  Operand new_operand(const Type& type, Device* where, Slot::Kind kind = Slot::temporary,
                      size_t port = 0) {
    schedule_.slots.push_back({kind, where, type.bytes(), port});
    return {schedule_.slots.size() - 1, type, Arrangement::dense(type.shape)};
  }

  void add_step(Step step) {
    for (const auto* operands : {&step.inputs, &step.outputs}) {
      for (const Operand& o : *operands) schedule_.slots[o.slot].last_step = schedule_.steps.size();
    }
    schedule_.steps.push_back(std::move(step));
  }

  std::string name_of(const Value& value) const {
    if (value.producer != nullptr) return value.producer->name;
    return value.id < graph_.inputs().size() ? graph_.inputs().names()[value.id] : "";
  }

  // One step: within a memory, to or from the host, or between peers.
  Operand copy(const Value& value, const Operand& from, Device* to) {
    const Operand result = new_operand(from.type, to);
    if (memory(from) != to) {
      schedule_.transfers.push_back({name_of(value), memory(from), to, from.type.bytes()});
    }
    add_step({nullptr, {from}, {result}});
    copies_[value.id].push_back(result);
    return result;
  }

  // The value in that memory, which takes a copy only the first time.
  Operand fetch(const Value& value, Device* where, bool must_be_dense) {
    std::vector<Operand>& known = copies_[value.id];
    for (const Operand& operand : known) {
      if (memory(operand) == where && (!must_be_dense || operand.is_dense())) return operand;
    }
    if (value.elements) {
      known.push_back(new_operand(value.type, where, Slot::constant));
      schedule_.slots.back().elements = value.elements;
      return known.back();
    }
    const Operand first = known.front();
    Device* home = memory(first);
    const bool is_direct = where == nullptr || (home != nullptr && where->is_peer_of(*home));
    return copy(value, is_direct ? first : fetch(value, nullptr, true), where);
  }

  void add_part(const NodeGroup& group, const std::vector<bool>& needed) {
    Values inputs;
    Values outputs;
    Step step{std::make_unique<Part>(group, needed, inputs, outputs)};
    Device* where = memory_of(group.device);
    for (const Value* input : inputs) {
      step.inputs.push_back(fetch(*input, where, !group.device->can(SW_CAN_STRIDES)));
    }
    for (const Value* output : outputs) {
      copies_[output->id] = {step.outputs.emplace_back(new_operand(output->type, where))};
    }
    add_step(std::move(step));
    for (const Node* node : group.nodes) schedule_.part_of_node[node->index] = part_count_;
    ++part_count_;
  }

  void add_view(const Node& node) {
    const Value& x = *node.operands[0];
    const Type& type = node.results[0]->type;
    for (const bool must_be_dense : {false, true}) {
      const Operand from = fetch(x, nullptr, must_be_dense);
      if (auto viewed = from.arrangement.viewed(node.op, node.settings, x.type.shape, type.shape)) {
        copies_[node.results[0]->id] = {{from.slot, type, std::move(*viewed), false}};
        return;
      }
    }
  }

  // Where it can, the step that makes an output writes straight into the caller's tensor.
  void add_output(size_t index) {
    const Value& value = graph_.outputs()[index];
    Device* where = options_.output_memories[index];
    Operand result = fetch(value, where, true);
    const Slot& held = schedule_.slots[result.slot];
    if (held.kind != Slot::temporary || held.bytes != value.type.bytes()) {
      result = copy(value, result, where);
    }
    schedule_.slots[result.slot].kind = Slot::output;
    schedule_.slots[result.slot].port = index;
  }

  const PlacedGraph& placed_;
  const Graph& graph_;
  const CompileOptions& options_;
  std::vector<std::vector<Operand>> copies_;  // For each value, the first being where it is made.
  int64_t part_count_ = 0;
  Schedule schedule_;
};

}  // namespace

Schedule make_schedule(const PlacedGraph& placed, const CompileOptions& options) {
  return Scheduler(placed, options).build();
}

}  // namespace samewise::core
