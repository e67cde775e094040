#include "compile/schedule.hpp"

#include <algorithm>

namespace samewise::core {
namespace {

std::vector<bool> values_needed_outside(const PlacedGraph& placed,
                                        const std::vector<NodeGroup>& groups) {
  const Graph& graph = placed.graph;
  std::vector<bool> needed(graph.values().size());
  for (const Value* output : graph.outputs().list()) needed[output->id] = true;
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
  // For a body, `origin` is the user's node that it is inside; else it is -1.
  Scheduler(const PlacedGraph& placed, const CompileOptions& options, int64_t origin,
            int64_t& part_count)
      : placed_(placed),
        graph_(placed.graph),
        options_(options),
        copies_(graph_.values().size()),
        origins_(graph_.nodes().size(), origin),
        part_count_(part_count) {
    for (const Decision& decision : placed.decisions) {
      if (origin < 0 && decision.node >= 0) origins_[decision.node] = decision.origin;
    }
  }

  Schedule build() && {
    schedule_.input_count = graph_.inputs().size();
    schedule_.output_count = graph_.outputs().size();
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
      } else if (const auto& control = placed_.assignments[group.nodes[0]->index].control) {
        add_control(*group.nodes[0], *control);
      } else if (group.nodes[0]->is_view()) {
        add_view(*group.nodes[0]);
      } else {
        // No backend takes it. The schedule will never run, but it is still explained.
        for (const Value* result : group.nodes[0]->results) {
          copies_[result->id] = {new_operand(result->type, nullptr)};
        }
      }
    }
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      if (options_.donations[i] < 0) add_output(i);
    }
    add_donated_outputs();
    note_last_steps();
    return std::move(schedule_);
  }

 private:
  Device* memory(const Operand& operand) const { return schedule_.slots[operand.slot].memory; }

  Operand new_operand(const Type& type, Device* where, Slot::Kind kind = Slot::temporary,
                      size_t port = 0) {
    schedule_.slots.push_back({kind, where, type.bytes(), port});
    return {schedule_.slots.size() - 1, type, StridedLayout::dense(type.shape)};
  }

  void add_step(ScheduleStep step) { schedule_.steps.push_back(std::move(step)); }

  void note_last_steps() {
    for (int64_t index = 0; const ScheduleStep& step : schedule_.steps) {
      for (const auto* operands : {&step.inputs, &step.outputs}) {
        for (const Operand& operand : *operands) schedule_.slots[operand.slot].last_step = index;
      }
      ++index;
    }
  }

  std::string name_of(const Value& value) const {
    if (value.producer != nullptr) return value.producer->name;
    return value.id < graph_.inputs().size() ? graph_.inputs().names()[value.id] : "";
  }

  // One step: within a memory, to or from the host, or between peers.
  Operand private_copy(const Value& value, const Operand& from, Device* to) {
    Operand result = new_operand(from.type, to);
    if (memory(from) != to) {
      schedule_.transfers.push_back({name_of(value), memory(from), to, from.type.bytes()});
    }
    add_step({nullptr, {from}, {result}});
    return result;
  }

  Operand copy(const Value& value, const Operand& from, Device* to) {
    return copies_[value.id].emplace_back(private_copy(value, from, to));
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
    ScheduleStep step{std::make_unique<Part>(group, needed, inputs, outputs)};
    Device* where = memory_of(group.device);
    for (const Value* input : inputs) {
      step.inputs.push_back(fetch(*input, where, !group.device->can(SW_CAN_STRIDES)));
    }
    for (const Value* output : outputs) {
      copies_[output->id] = {step.outputs.emplace_back(new_operand(output->type, where))};
    }
    for (const Node* node : group.nodes) {
      schedule_.part_of_node[node->index] = part_count_;
      step.origins.push_back(origins_[node->index]);
    }
    add_step(std::move(step));
    ++part_count_;
  }

  // A carried value is copied once, and then updated in place. Most such copies cost nothing: they
  // take over the memory of a source that is not needed again.
  void add_control(const Node& node, const PlacedControl& control) {
    const ControlSignature& signature = control.signature;
    ScheduleStep step{.control = std::make_unique<ControlStep>(signature),
                      .origins = {origins_[node.index]}};
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Value& value = *node.operands[i];
      Device* where = control.operand_memories[i];
      const bool is_carried = i < signature.carried;
      const Operand operand = fetch(value, where, !is_carried || where != nullptr);
      step.inputs.push_back(is_carried ? private_copy(value, operand, where) : operand);
    }
    for (size_t i = 0; i < node.results.size(); ++i) {
      const Value& result = *node.results[i];
      if (i >= signature.carried) {
        step.outputs.push_back(new_operand(result.type, control.result_memories[i]));
      }
      copies_[result.id] = {i < signature.carried ? step.inputs[i] : step.outputs.back()};
    }
    if (signature.op == SW_OP_WHILE) step.outputs.push_back(new_operand({SW_BOOL, {}}, nullptr));
    for (const PlacedBody& body : control.bodies) {
      step.control->bodies.push_back(
          Scheduler(body.placed, body.options, origins_[node.index], part_count_).build());
    }
    schedule_.control_of_node[node.index] = step.control.get();
    add_step(std::move(step));
  }

  void add_view(const Node& node) {
    const Value& x = *node.operands[0];
    const Type& type = node.results[0]->type;
    for (const bool must_be_dense : {false, true}) {
      const Operand from = fetch(x, nullptr, must_be_dense);
      if (auto viewed = view_layout(node, from.layout)) {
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

  // The copies into the donated inputs, whose slots have those inputs' indices. None reads one.
  std::vector<ScheduleStep> write_backs() {
    std::vector<bool> is_donated(graph_.inputs().size());
    for (const int64_t donor : options_.donations) {
      if (donor >= 0) is_donated[donor] = true;
    }
    std::vector<ScheduleStep> steps;
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      const int64_t donor = options_.donations[i];
      if (donor < 0) continue;
      const Value& value = graph_.outputs()[i];
      Device* where = options_.output_memories[i];
      Operand from = fetch(value, where, true);
      if (std::cmp_equal(from.slot, donor)) continue;
      if (from.slot < is_donated.size() && is_donated[from.slot]) {
        from = private_copy(value, from, where);
      }
      Slot& held = schedule_.slots[from.slot];
      if (held.kind == Slot::temporary && held.bytes == value.type.bytes() && held.donor < 0) {
        held.donor = donor;
      }
      steps.push_back({nullptr, {from}, {copies_[donor].front()}});
    }
    return steps;
  }

  // Each write-back comes as soon as the old value is dead and the new one is computed, so that few
  // new values are live at a time. The write-back of a value that is computed in place is dropped
  // later.
  void add_donated_outputs() {
    std::vector<ScheduleStep> copies = write_backs();
    if (copies.empty()) return;
    note_last_steps();
    Ints last_write(schedule_.slots.size(), -1);
    for (int64_t index = 0; const ScheduleStep& step : schedule_.steps) {
      const size_t carried = step.control ? step.control->signature.carried : 0;
      for (const Operand& o : std::span(step.inputs).first(carried)) last_write[o.slot] = index;
      for (const Operand& o : step.outputs) last_write[o.slot] = index;
      ++index;
    }
    const auto after = [&](const ScheduleStep& copy) {
      return std::max(last_write[copy.inputs[0].slot],
                      schedule_.slots[copy.outputs[0].slot].last_step);
    };
    std::ranges::stable_sort(copies, {}, after);
    std::vector<ScheduleStep> others = std::exchange(schedule_.steps, {});
    int64_t next = 0;
    for (ScheduleStep& copy : copies) {
      for (const int64_t last = after(copy); next <= last; ++next)
        add_step(std::move(others[next]));
      add_step(std::move(copy));
    }
    for (; next < std::ssize(others); ++next) add_step(std::move(others[next]));
  }

  const PlacedGraph& placed_;
  const Graph& graph_;
  const CompileOptions& options_;
  std::vector<std::vector<Operand>> copies_;  // For each value, the first being where it is made.
  Ints origins_;                              // For each node.
  int64_t& part_count_;
  Schedule schedule_;
};

}  // namespace

Schedule make_schedule(const PlacedGraph& placed, const CompileOptions& options) {
  int64_t part_count = 0;
  return Scheduler(placed, options, -1, part_count).build();
}

}  // namespace samewise::core
