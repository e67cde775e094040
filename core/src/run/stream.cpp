#include "run/stream.hpp"

#include <algorithm>

using namespace samewise::core;

// Turns the use of one stream from two threads into an error, where it would be corruption.
class sw_stream::Turn {
 public:
  explicit Turn(Stream& stream) : flag_(stream.is_busy_) {
    if (flag_.test_and_set(std::memory_order_acquire)) {
      invalid("the stream is already in use; give each thread its own");
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { flag_.clear(std::memory_order_release); }

 private:
  std::atomic_flag& flag_;
};

// One device may still read another's arena, so all wait before any lane goes.
sw_stream::~sw_stream() { abandon_work(); }

Lane* sw_stream::find_lane(const Device& device) const {
  for (const auto& lane : lanes_) {
    if (&lane->stream->device() == &device) return lane.get();
  }
  return nullptr;
}

Lane& sw_stream::lane_of(Device& device) {
  if (Lane* lane = find_lane(device)) return *lane;
  auto lane = std::make_unique<Lane>();
  lane->stream.emplace(device);
  return *lanes_.emplace_back(std::move(lane));
}

void sw_stream::import_native(Device& device, void* native) {
  const Turn turn(*this);
  if (find_lane(device) != nullptr) {
    invalid("the stream has already used \"", device.name(), "\"; import before that");
  }
  auto lane = std::make_unique<Lane>();
  lane->stream.emplace(device, native);
  lanes_.push_back(std::move(lane));
}

void* sw_stream::export_native(Device& device) {
  const Turn turn(*this);
  if (device.memory().export_stream == nullptr) {
    invalid("backend \"", device.name(), "\" has no native stream to export");
  }
  void* native = nullptr;
  device.check(device.memory().export_stream(lane_of(device).stream->state(), &native),
               "could not export a stream");
  return native;
}

void sw_stream::wait() {
  const Turn turn(*this);
  try {
    for (const auto& lane : lanes_) lane->wait();
  } catch (...) {
    abandon_work();
    throw;
  }
  in_flight_.clear();
}

// After a failure the caller may free anything, so no work may be left that touches it.
void sw_stream::abandon_work() noexcept {
  for (const auto& lane : lanes_) {
    if (lane->memory() != nullptr) lane->memory()->memory().wait(lane->stream->state());
    lane->touches_host = false;
  }
  for (const auto& lane : lanes_) lane->in_use.clear();
  host_copies_pending_ = false;
  in_flight_.clear();
  outputs_.clear();
}

void sw_stream::finish_host_copies() {
  host_copies_pending_ = false;
  for (const auto& lane : lanes_) {
    if (lane->touches_host) lane->wait();
  }
}

void sw_stream::prepare(const Executable& exe) {
  device_lanes_.clear();
  for (const Ref<Device>& device : exe.devices) device_lanes_.push_back(&lane_of(*device));
  memory_lanes_.clear();
  bases_.resize(exe.constant_base(exe.constants.size()));
  for (const MemoryNeed& need : exe.memories) {
    Lane& lane = need.device ? lane_of(*need.device) : host_;
    lane.free_abandoned(exe.input_memories.size() + exe.output_memories.size());
    lane.reserve(lane.arena, need.arena);
    lane.reserve(lane.workspace, need.workspace);
    bases_[memory_lanes_.size()] = lane.arena.data();
    memory_lanes_.push_back(&lane);
  }
  for (size_t i = 0; i < exe.constants.size(); ++i) {
    bases_[exe.constant_base(i)] = exe.constants[i]->origin();
  }
  if (views_.size() < exe.most_operands) {
    view_list_.reserve(exe.most_operands);
    views_.resize(exe.most_operands);
    view_list_.clear();
    for (const sw_view& view : views_) view_list_.push_back(&view);
  }
  if (exe.memories.size() > 1 &&
      std::ranges::find(in_flight_, &exe, &Ref<const Executable>::get) == in_flight_.end()) {
    constexpr size_t most_in_flight = 8;
    if (in_flight_.size() >= most_in_flight) {
      for (const auto& lane : lanes_) lane->wait();
      in_flight_.clear();
    }
    in_flight_.emplace_back(&exe);
  }
}

void sw_stream::bind_inputs(const Executable& exe, Tensors inputs, uint32_t threads) {
  input_strides_.assign(inputs.size(), nullptr);
  if (dense_inputs_.size() < inputs.size()) dense_inputs_.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& input = *inputs[i];
    std::byte*& base = bases_[exe.input_base(i)];
    base = input.origin();
    if (input.device() != nullptr) lane_of(*input.device()).hold(input);
    if (input.is_aligned() && (input.is_dense() || exe.takes_strides[i])) {
      if (!input.is_dense()) input_strides_[i] = input.strides().data();
      continue;
    }
    if (input.device() != nullptr) {
      invalid(exe.ports.inputs().label("input", i), " is on ", input.device()->name(),
              ", where it must be dense and aligned for this graph");
    }
    host_.reserve(dense_inputs_[i], input.type().bytes());
    base = dense_inputs_[i].data();
    copy_to_dense(input.type(), input.origin(), input.strides().data(), base, threads);
  }
}

void sw_stream::copy(const Executable& exe, const BoundStep& step, uint32_t threads) {
  const Type& type = step.step->inputs[0].type;
  const sw_view& from = views_[0];
  const sw_view& to = views_[1];
  const auto* source = static_cast<const std::byte*>(sw_view_origin(&from));
  auto* target = static_cast<std::byte*>(sw_view_origin(&to));
  if (from.device == nullptr && to.device == nullptr) {
    if (host_copies_pending_) finish_host_copies();
    return copy_to_dense(type, source, from.strides, target, threads);
  }
  Lane& reader = *memory_lanes_[exe.operands[step.first_operand].memory];
  Lane& writer = *memory_lanes_[exe.operands[step.first_operand + 1].memory];
  Lane& lane = to.device != nullptr ? writer : reader;
  const bool with_host = from.device == nullptr || to.device == nullptr;
  const bool between_peers = !with_host && &reader != &writer;
  // Copies on one stream are in order, but another stream's may touch the same host memory.
  if (with_host && !lane.touches_host && host_copies_pending_) finish_host_copies();
  if (between_peers) writer.stream->follow(*reader.stream);
  lane.stream->copy(target, to.device, source, from.device, type.bytes());
  if (between_peers) reader.stream->follow(*writer.stream);
  if (with_host) lane.touches_host = host_copies_pending_ = true;
}

void sw_stream::run_steps(const Executable& exe, uint32_t threads) {
  set_last_error(SW_OK, "");
  const size_t total = exe.bound_steps.size();
  for (size_t index = 0; index < total; ++index) {
    progress_(index, total);
    const BoundStep& bound = exe.bound_steps[index];
    const Step& step = *bound.step;
    const size_t input_count = step.inputs.size();
    for (size_t i = 0; i < input_count + step.outputs.size(); ++i) {
      const BoundOperand& operand = exe.operands[bound.first_operand + i];
      views_[i] = operand.view;
      views_[i].data = bases_[operand.base];
      if (operand.strided_input >= 0 && input_strides_[operand.strided_input] != nullptr) {
        views_[i].strides = input_strides_[operand.strided_input];
      }
    }
    if (!step.part) {
      copy(exe, bound, threads);
      continue;
    }
    if (host_copies_pending_ && bound.memory == 0) finish_host_copies();
    const Device& device = step.part->device();
    const sw_run_args args{.struct_size = sizeof args,
                           .device = device.state(),
                           .stream = device_lanes_[bound.device]->stream->state(),
                           .program = step.part->program(),
                           .subgraph = &step.part->subgraph(),
                           .inputs = view_list_.data(),
                           .outputs = view_list_.data() + input_count,
                           .workspace = memory_lanes_[bound.memory]->workspace.data(),
                           .threads = threads};
    const sw_status status = device.table().run(&args);
    if (status != SW_OK) device.raise(status, join("could not run ", step.part->label()));
  }
  if (host_copies_pending_) finish_host_copies();
  progress_(total, total);
}

void sw_stream::run(const Executable& exe, Tensors inputs, std::span<Tensor*> outputs) {
  const Turn turn(*this);
  check_arguments(exe, inputs, outputs);
  const uint32_t threads = std::min(threads_, exe.max_threads);
  try {
    prepare(exe);
    bind_inputs(exe, inputs, threads);
    for (size_t i = 0; i < outputs.size(); ++i) {
      Device* memory = exe.output_memories[i];
      Tensor& output = *outputs_.emplace_back(
          outputs[i] != nullptr ? Ref(outputs[i])
                                : Ref<Tensor>::make(exe.ports.outputs()[i].type, memory));
      bases_[exe.output_base(i)] = output.origin();
      if (memory != nullptr) lane_of(*memory).hold(output);
    }
    run_steps(exe, threads);
  } catch (...) {
    abandon_work();
    throw;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) outputs[i] = outputs_[i].leak();
  }
  outputs_.clear();
}
