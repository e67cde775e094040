#include "run/stream.hpp"

#include <algorithm>

using namespace samewise::core;

namespace {

// Core rearranges only what is in host memory.
void need_host_input(const Executable& exe, const Tensor& input, size_t index) {
  if (input.device() == nullptr) return;
  invalid(exe.ports.inputs().label("input", index), " is on ", input.device()->name(),
          ", where it must be dense and aligned for this graph");
}

}  // namespace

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
    if (lane->touches_host) lane->drain();
  }
}

void sw_stream::prepare(const Executable& exe) {
  device_lanes_.clear();
  for (const Ref<Device>& device : exe.devices) device_lanes_.push_back(&lane_of(*device));
  memory_lanes_.clear();
  bases_.resize(exe.base_count);
  for (const MemoryNeed& need : exe.memories) {
    Lane& lane = need.device ? lane_of(*need.device) : host_;
    lane.free_abandoned(exe.input_memories.size() + exe.output_memories.size());
    lane.reserve(lane.arena, need.arena);
    lane.reserve(lane.workspace, need.workspace);
    bases_[need.base] = lane.arena.data();
    memory_lanes_.push_back(&lane);
  }
  for (const BoundConstant& constant : exe.constants)
    bases_[constant.base] = constant.tensor->origin();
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

// A donated input is bound already, to its output.
void sw_stream::bind_inputs(const Executable& exe, Tensors inputs) {
  input_strides_.assign(inputs.size(), nullptr);
  if (dense_inputs_.size() < inputs.size()) dense_inputs_.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor& input = *inputs[i];
    if (input.device() != nullptr) lane_of(*input.device()).hold(input);
    std::byte*& base = bases_[exe.routines[0].first_input + i];
    if (base != nullptr) continue;
    base = input.origin();
    if (input.is_aligned() && (input.is_dense() || exe.takes_strides[i])) {
      if (!input.is_dense()) input_strides_[i] = input.strides().data();
      continue;
    }
    need_host_input(exe, input, i);
    host_.reserve(dense_inputs_[i], input.type().bytes());
    base = dense_inputs_[i].data();
    copy_to_dense(input.type(), input.origin(), input.strides().data(), base, run_threads_);
  }
}

// This stream's own hold does not count: its earlier work comes first anyway.
bool sw_stream::may_overwrite(const Tensor& input, size_t index) const {
  const Lane* lane = input.device() != nullptr ? find_lane(*input.device()) : nullptr;
  return input.is_dense() && input.is_aligned() && !input.is_read_only() &&
         input.holders() == (lane != nullptr && lane->holds(input) ? 2 : 1) &&
         !arguments_.overlaps_another(index);
}

void sw_stream::start_from_copy(const Tensor& input, Tensor& output) {
  Device* memory = input.device();
  if (memory == nullptr) {
    return copy_to_dense(input.type(), input.origin(), input.strides().data(), output.origin(),
                         run_threads_);
  }
  lane_of(*memory).stream->copy(output.origin(), memory, input.origin(), memory,
                                input.type().bytes());
}

// The steps always update a donated input in place. If it must stay as it is, they get a copy.
void sw_stream::bind_outputs(const Executable& exe, Tensors inputs, Tensors outputs) {
  const Routine& main = exe.routines[0];
  std::fill_n(bases_.data() + main.first_input, inputs.size(), nullptr);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Device* memory = exe.output_memories[i];
    const int64_t donor = exe.donations[i];
    Tensor* given = outputs[i];
    if (given == nullptr && donor >= 0 && may_overwrite(*inputs[donor], donor)) {
      given = inputs[donor];
    }
    Tensor& output = *outputs_.emplace_back(
        given != nullptr ? Ref(given) : Ref<Tensor>::make(exe.ports.outputs()[i].type, memory));
    bases_[main.first_output + i] = output.origin();
    if (memory != nullptr) lane_of(*memory).hold(output);
    if (donor < 0) continue;
    bases_[main.first_input + donor] = output.origin();
    if (&output == inputs[donor]) continue;
    if (!inputs[donor]->is_dense()) need_host_input(exe, *inputs[donor], donor);
    start_from_copy(*inputs[donor], output);
  }
}

void sw_stream::run(const Executable& exe, Tensors inputs, std::span<Tensor*> outputs) {
  const Turn turn(*this);
  arguments_.check(exe, inputs, outputs);
  run_threads_ = std::min(threads_, exe.max_threads);
  try {
    prepare(exe);
    bind_outputs(exe, inputs, outputs);
    bind_inputs(exe, inputs);
    run_steps(exe);
    for (const auto& lane : lanes_) {
      if (lane->touches_host) lane->wait();
    }
    host_copies_pending_ = false;
    progress_(exe.routines[0].steps.size(), exe.routines[0].steps.size());
  } catch (...) {
    abandon_work();
    throw;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) outputs[i] = outputs_[i].leak();
  }
  outputs_.clear();
}
