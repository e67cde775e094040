#include "compile/executable.hpp"

#include <algorithm>

#include "compile/arena.hpp"

namespace samewise::core {
namespace {

// Compiles the parts in order, and gives each slot its address on the way.
class Assembler {
 public:
  Assembler(Executable& executable, std::vector<Slot> slots, const CompileOptions& options)
      : exe_(executable), slots_(std::move(slots)), options_(options), addresses_(slots_.size()) {
    memory_index(nullptr);
    for (const Slot& slot : slots_) memory_index(slot.memory);
    arenas_.resize(exe_.memories.size());
  }

  void assemble() {
    for (size_t slot = 0; slot < slots_.size(); ++slot) place_fixed(slot);
    for (size_t index = 0; index < exe_.steps.size(); ++index) {
      options_.progress(index, exe_.steps.size());
      assemble_step(index);
    }
    options_.progress(exe_.steps.size(), exe_.steps.size());
    for (size_t i = 0; i < arenas_.size(); ++i) exe_.memories[i].arena = arenas_[i].size();
  }

 private:
  size_t memory_index(Device* memory) {
    for (size_t i = 0; i < exe_.memories.size(); ++i) {
      if (exe_.memories[i].device.get() == memory) return i;
    }
    exe_.memories.push_back({Ref(memory)});
    return exe_.memories.size() - 1;
  }

  size_t device_index(Device& device) {
    const auto found = std::ranges::find(exe_.devices, &device, &Ref<Device>::get);
    if (found != exe_.devices.end()) return found - exe_.devices.begin();
    exe_.devices.emplace_back(&device);
    return exe_.devices.size() - 1;
  }

  void place_fixed(size_t index) {
    const Slot& slot = slots_[index];
    if (slot.kind == Slot::input) addresses_[index] = {exe_.input_base(slot.port)};
    if (slot.kind == Slot::output) addresses_[index] = {exe_.output_base(slot.port)};
    if (slot.kind != Slot::constant) return;
    Ref<Tensor> tensor = read_constant(*slot.elements);
    if (slot.memory != nullptr) {
      auto uploaded = Ref<Tensor>::make(tensor->type(), slot.memory);
      copy_tensor(*tensor, *uploaded);
      tensor = std::move(uploaded);
    }
    addresses_[index] = {exe_.constant_base(exe_.constants.size())};
    exe_.constants.push_back(std::move(tensor));
  }

  bool dies_at(const Operand& operand, size_t step) const {
    return slots_[operand.slot].kind == Slot::temporary && slots_[operand.slot].last_step == step;
  }

  // Pairs outputs with inputs of their size that nothing reads afterwards.
  Ints reusable_inputs(const Step& step, size_t index) const {
    std::map<size_t, int> uses;
    for (const Operand& input : step.inputs) ++uses[input.slot];
    std::multimap<int64_t, int64_t> by_size;
    for (int64_t i = 0; i < std::ssize(step.inputs); ++i) {
      const Operand& input = step.inputs[i];
      if (dies_at(input, index) && uses[input.slot] == 1 && input.is_dense() &&
          input.type.bytes() == slots_[input.slot].bytes) {
        by_size.emplace(input.type.bytes(), i);
      }
    }
    Ints offers(step.outputs.size(), -1);
    for (size_t i = 0; i < offers.size(); ++i) {
      const Slot& slot = slots_[step.outputs[i].slot];
      const auto found = by_size.lower_bound(slot.bytes);
      if (slot.kind != Slot::temporary || found == by_size.end() || found->first != slot.bytes) {
        continue;
      }
      offers[i] = found->second;
      by_size.erase(found);
    }
    return offers;
  }

  void assemble_step(size_t index) {
    const Step& step = exe_.steps[index];
    BoundStep bound{&step, exe_.operands.size()};
    Ints reused(step.outputs.size(), -1);
    if (step.part) {
      reused = reusable_inputs(step, index);
      const std::vector<uint8_t> taken = step.part->compile(reused, options_);
      for (size_t i = 0; i < taken.size(); ++i) reused[i] = taken[i] != 0 ? reused[i] : -1;
      bound.device = device_index(step.part->device());
      bound.memory = memory_index(memory_of(&step.part->device()));
      int64_t& workspace = exe_.memories[bound.memory].workspace;
      workspace = std::max(workspace, step.part->workspace_size());
    }
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const size_t slot = step.outputs[i].slot;
      if (reused[i] >= 0) {
        const size_t donor = step.inputs[reused[i]].slot;
        addresses_[slot] = addresses_[donor];
        slots_[donor].bytes = 0;
      } else if (slots_[slot].kind == Slot::temporary) {
        const size_t memory = memory_index(slots_[slot].memory);
        addresses_[slot] = {memory, arenas_[memory].take(slots_[slot].bytes)};
      }
    }
    const bool takes_strides = step.part && step.part->device().can(SW_CAN_STRIDES);
    for (const auto* operands : {&step.inputs, &step.outputs}) {
      for (const Operand& operand : *operands) {
        bind(operand, takes_strides);
        if (!dies_at(operand, index)) continue;
        const Address& address = addresses_[operand.slot];
        arenas_[address.base].give_back(address.offset,
                                        std::exchange(slots_[operand.slot].bytes, 0));
      }
    }
    exe_.most_operands = std::max(exe_.most_operands, exe_.operands.size() - bound.first_operand);
    exe_.bound_steps.push_back(bound);
  }

  void bind(const Operand& operand, bool takes_strides) {
    const Slot& slot = slots_[operand.slot];
    const Address& address = addresses_[operand.slot];
    const Type& type = operand.type;
    BoundOperand bound{
        {.struct_size = sizeof(sw_view),
         .dtype = type.dtype,
         .rank = static_cast<uint32_t>(type.rank()),
         .shape = type.shape.data(),
         .strides = operand.arrangement.strides.data(),
         .byte_offset = address.offset + operand.arrangement.offset * element_size(type.dtype),
         .device = slot.memory},
        address.base,
        memory_index(slot.memory)};
    if (slot.kind == Slot::input) {
      if (takes_strides && operand.is_whole) {
        bound.strided_input = static_cast<int64_t>(slot.port);
      } else {
        exe_.takes_strides[slot.port] = false;
      }
    }
    exe_.operands.push_back(bound);
  }

  Executable& exe_;
  std::vector<Slot> slots_;  // A slot's `bytes` becomes 0 once it has given up its memory.
  const CompileOptions& options_;
  std::vector<Address> addresses_;
  std::vector<ArenaPlan> arenas_;
};

void copy_ports(const Graph& graph, Graph& ports) {
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    ports.add_input(graph.inputs().names()[i], graph.inputs()[i].type);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    ports.add_output(graph.outputs().names()[i], ports.add_free_value(graph.outputs()[i].type));
  }
}

}  // namespace

Ref<Executable> compile(const Graph& graph, const CompileOptions& options) {
  if (graph.outputs().size() == 0) invalid("the graph has no output");
  auto executable = Ref<Executable>::make();
  copy_ports(graph, executable->ports);
  executable->input_memories = options.input_memories;
  executable->output_memories = options.output_memories;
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
  executable->steps = std::move(schedule.steps);
  Assembler(*executable, std::move(schedule.slots), options).assemble();
  return executable;
}

}  // namespace samewise::core
