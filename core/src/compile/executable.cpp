#include "compile/executable.hpp"

#include <algorithm>

#include "compile/arena.hpp"

namespace samewise::core {
namespace {

// What all the routines of an executable share: its tables and its arenas.
class SharedTables {
 public:
  explicit SharedTables(Executable& executable) : exe_(executable) { memory_index(nullptr); }

  size_t new_bases(size_t count) { return std::exchange(exe_.base_count, exe_.base_count + count); }

  size_t memory_index(Device* memory) {
    for (size_t i = 0; i < exe_.memories.size(); ++i) {
      if (exe_.memories[i].device.get() == memory) return i;
    }
    exe_.memories.push_back({Ref(memory), new_bases(1)});
    arenas_.emplace_back();
    return exe_.memories.size() - 1;
  }

  size_t device_index(Device& device) {
    const auto found = std::ranges::find(exe_.devices, &device, &Ref<Device>::get);
    if (found != exe_.devices.end()) return found - exe_.devices.begin();
    exe_.devices.emplace_back(&device);
    return exe_.devices.size() - 1;
  }

  Address constant(Constant& elements, Device* memory) {
    const auto [entry, is_new] = constant_bases_.try_emplace({elements.id(), memory});
    if (!is_new) return {entry->second};
    Ref<Tensor> tensor = read_constant(elements);
    if (memory != nullptr) tensor = copy_in(memory, *tensor);
    entry->second = new_bases(1);
    exe_.constants.push_back({std::move(tensor), entry->second});
    return {entry->second};
  }

  Address take(Device* memory, int64_t bytes) {
    const size_t index = memory_index(memory);
    const int64_t offset = arenas_[index].take(bytes);
    exe_.memories[index].arena = arenas_[index].size();
    return {exe_.memories[index].base, offset};
  }

  void give_back(Device* memory, const Address& address, int64_t bytes) {
    arenas_[memory_index(memory)].give_back(address.offset, bytes);
  }

 private:
  Executable& exe_;
  std::vector<ArenaAllocator> arenas_;
  std::map<std::pair<uint64_t, Device*>, size_t> constant_bases_;
};

// Compiles the parts of one routine in order, and gives each slot its address on the way. A body's
// temporaries come from the same arenas, while those of the routine around it are held.
class Assembler {
 public:
  Assembler(Executable& executable, SharedTables& tables, const CompileOptions& options,
            Routine& routine)
      : exe_(executable),
        tables_(tables),
        options_(options),
        routine_(routine),
        is_body_(&routine != &executable.routines.front()) {}

  void assemble(Schedule& schedule, ProgressReport progress) {
    slots_ = std::move(schedule.slots);
    addresses_.reserve(slots_.size());
    uses_.resize(slots_.size());
    old_value_ends_.assign(schedule.input_count, -1);
    for (int64_t index = 0; index < std::ssize(schedule.steps); ++index) {
      for (const Operand& input : schedule.steps[index].inputs) {
        if (input.slot < schedule.input_count) old_value_ends_[input.slot] = index;
      }
    }
    routine_.first_input = tables_.new_bases(schedule.input_count);
    routine_.first_output = tables_.new_bases(schedule.output_count);
    routine_.steps.reserve(schedule.steps.size());
    for (const Slot& slot : slots_) addresses_.push_back(fixed_address(slot));
    const int64_t total = std::ssize(schedule.steps);
    for (index_ = 0; index_ < total; ++index_) {
      progress(index_, total);
      assemble_step(schedule.steps[index_]);
    }
    progress(total, total);
  }

 private:
  Address fixed_address(const Slot& slot) {
    if (slot.kind == Slot::input) return {routine_.first_input + slot.port};
    if (slot.kind == Slot::output) return {routine_.first_output + slot.port};
    return slot.elements ? tables_.constant(*slot.elements, slot.memory) : Address{};
  }

  bool dies_here(const Operand& operand) const {
    return slots_[operand.slot].kind == Slot::temporary && slots_[operand.slot].last_step == index_;
  }

  // The donated input whose memory can hold a result, whatever the result's step does; or -1.
  int64_t free_donor(const Slot& slot) const {
    return slot.donor >= 0 && old_value_ends_[slot.donor] < index_ ? slot.donor : -1;
  }

  // Pairs outputs with inputs of their size that nothing reads afterwards.
  Ints reusable_inputs(const ScheduleStep& step) {
    for (const Operand& input : step.inputs) ++uses_[input.slot];
    std::multimap<int64_t, int64_t> by_size;
    std::map<int64_t, int64_t> by_donor;
    for (int64_t i = 0; i < std::ssize(step.inputs); ++i) {
      const Operand& input = step.inputs[i];
      if (std::exchange(uses_[input.slot], 0) != 1 || !input.is_dense() ||
          input.type.bytes() != slots_[input.slot].bytes) {
        continue;
      }
      if (dies_here(input)) by_size.emplace(input.type.bytes(), i);
      if (input.slot < old_value_ends_.size() && old_value_ends_[input.slot] == index_) {
        by_donor.emplace(input.slot, i);
      }
    }
    Ints offers(step.outputs.size(), -1);
    for (size_t i = 0; i < offers.size(); ++i) {
      const Slot& slot = slots_[step.outputs[i].slot];
      if (slot.kind != Slot::temporary || free_donor(slot) >= 0) continue;
      if (const auto donor = by_donor.find(slot.donor); donor != by_donor.end()) {
        offers[i] = donor->second;
      } else if (const auto fit = by_size.lower_bound(slot.bytes);
                 fit != by_size.end() && fit->first == slot.bytes) {
        offers[i] = fit->second;
        by_size.erase(fit);
      }
    }
    return offers;
  }

  // Gives, for each output, the input whose memory it takes, or -1.
  Ints compile_part(const ScheduleStep& step, BoundStep& bound) {
    Part& part = *step.part;
    Ints reused = reusable_inputs(step);
    part.compile(reused, options_);
    bound.run = part.device().table().run;
    bound.device_state = part.device().state();
    bound.program = part.program();
    bound.subgraph = &part.subgraph();
    bound.device = tables_.device_index(part.device());
    bound.memory = tables_.memory_index(memory_of(&part.device()));
    int64_t& workspace = exe_.memories[bound.memory].workspace;
    workspace = std::max(workspace, part.workspace_size());
    return reused;
  }

  // A slot that lies in a donated input has no memory to give back.
  void place_output(size_t index, const Operand* reused) {
    Slot& slot = slots_[index];
    if (slot.kind != Slot::temporary) return;
    const int64_t shared =
        reused != nullptr ? static_cast<int64_t>(reused->slot) : free_donor(slot);
    if (shared < 0) {
      addresses_[index] = tables_.take(slot.memory, slot.bytes);
      return;
    }
    addresses_[index] = addresses_[shared];
    (slots_[shared].kind == Slot::temporary ? slots_[shared] : slot).bytes = 0;
  }

  void assemble_bodies(ControlStep& control, BoundStep& bound) {
    bound.first_body = exe_.routines.size();
    exe_.routines.resize(bound.first_body + control.bodies.size());
    for (size_t i = 0; i < control.bodies.size(); ++i) {
      Assembler(exe_, tables_, options_, exe_.routines[bound.first_body + i])
          .assemble(control.bodies[i], {});
    }
  }

  // Whether the step copies a value onto itself.
  bool is_no_op(const ScheduleStep& step) const {
    if (step.part || step.control) return false;
    const Operand& from = step.inputs[0];
    return addresses_[from.slot] == addresses_[step.outputs[0].slot] && from.is_dense() &&
           from.layout.offset == 0;
  }

  void assemble_step(const ScheduleStep& step) {
    BoundStep bound{.step = &step,
                    .input_count = step.inputs.size(),
                    .operand_count = step.inputs.size() + step.outputs.size()};
    Ints reused(step.outputs.size(), -1);
    if (step.part) {
      reused = compile_part(step, bound);
    } else if (!step.control &&
               slots_[step.inputs[0].slot].memory == slots_[step.outputs[0].slot].memory) {
      reused = reusable_inputs(step);
    }
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      place_output(step.outputs[i].slot, reused[i] >= 0 ? &step.inputs[reused[i]] : nullptr);
    }
    if (step.control) assemble_bodies(*step.control, bound);

    bound.first_operand = exe_.operands.size();
    const bool takes_strides = step.part && step.part->device().can(SW_CAN_STRIDES);
    for (const auto* operands : {&step.inputs, &step.outputs}) {
      for (const Operand& operand : *operands) {
        bind(operand, takes_strides);
        if (!dies_here(operand)) continue;
        Slot& slot = slots_[operand.slot];
        tables_.give_back(slot.memory, addresses_[operand.slot], std::exchange(slot.bytes, 0));
      }
    }
    exe_.most_operands = std::max(exe_.most_operands, bound.operand_count);
    if (!is_no_op(step)) routine_.steps.push_back(bound);
  }

  void bind(const Operand& operand, bool takes_strides) {
    const Slot& slot = slots_[operand.slot];
    const Address& address = addresses_[operand.slot];
    BoundOperand bound{view_of(operand.type, nullptr), address.base,
                       tables_.memory_index(slot.memory)};
    bound.view.strides = operand.layout.strides.data();
    bound.view.byte_offset =
        address.offset + operand.layout.offset * element_size(operand.type.dtype);
    bound.view.device = slot.memory;
    if (slot.kind == Slot::input && !is_body_) {
      if (takes_strides && operand.is_whole) {
        bound.strided_input = static_cast<int64_t>(slot.port);
      } else {
        exe_.takes_strides[slot.port] = false;
      }
    }
    exe_.operands.push_back(bound);
  }

  Executable& exe_;
  SharedTables& tables_;
  const CompileOptions& options_;
  Routine& routine_;
  bool is_body_;
  std::vector<Slot> slots_;  // A slot's `bytes` becomes 0 once it has given up its memory.
  std::vector<Address> addresses_;
  std::vector<int> uses_;  // For each slot; 0 between steps.
  // For each input, the last step that reads it before anything is written back to it.
  Ints old_value_ends_;
  int64_t index_ = 0;  // Of the current step.
};

void copy_ports(const Graph& graph, Graph& ports) {
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    ports.add_input(graph.inputs().names()[i], graph.inputs()[i].type);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    ports.add_output(graph.outputs().names()[i], ports.add_value(graph.outputs()[i].type));
  }
}

}  // namespace

Ref<Executable> compile(const Graph& graph, const CompileOptions& options) {
  if (graph.outputs().size() == 0) invalid("the graph has no output");
  auto executable = Ref<Executable>::make();
  copy_ports(graph, executable->ports);
  executable->input_memories = options.input_memories;
  executable->output_memories = options.output_memories;
  executable->donations = options.donations;
  executable->takes_strides.assign(graph.inputs().size(), true);
  executable->max_threads = options.max_threads;
  Schedule schedule;
  {
    // The placed graph holds every folded constant, so it goes before the parts pack theirs.
    PlacedGraph placed;
    place(graph, options, placed);
    need_all_placed(graph, placed);
    schedule = make_schedule(placed, options);
    executable->placement = Ref<Placement>::make(graph, placed, schedule);
  }
  SharedTables tables(*executable);
  Assembler(*executable, tables, options, executable->routines.emplace_back())
      .assemble(schedule, options.progress);
  executable->steps = std::move(schedule.steps);
  return executable;
}

}  // namespace samewise::core
