#include "run/stream.hpp"

#include <algorithm>
#include <boost/scope/scope_exit.hpp>

using namespace samewise::core;

namespace {

// Core rearranges only what is in host memory.
void need_host_input(const Executable& exe, const Tensor& input, size_t index) {
  if (input.device() == nullptr) return;
  invalid(exe.ports.inputs().label("input", index), " is on ", input.device()->name(),
          ", where it must be dense and aligned for this graph");
}

Device& device_of(const Tensor& tensor) {
  if (tensor.device() == nullptr) invalid("a tensor in host memory has no native stream");
  return *tensor.device();
}

// Turns the use of one stream from two threads into an error, where it would be corruption.
auto mark_busy(std::atomic_flag& flag) {
  if (flag.test_and_set(std::memory_order_acquire)) {
    invalid("the stream is already in use; give each thread its own");
  }
  return boost::scope::scope_exit([&flag] { flag.clear(std::memory_order_release); });
}

}  // namespace

// One device may still read another's arena, so all wait before any queue goes.
sw_stream::~sw_stream() { wait_and_reset(); }

DeviceQueue* sw_stream::find_queue(const Device& device) const {
  for (const auto& queue : queues_) {
    if (&queue->stream->device() == &device) return queue.get();
  }
  return nullptr;
}

DeviceQueue& sw_stream::queue_of(Device& device, std::optional<void*> native) {
  if (DeviceQueue* queue = find_queue(device)) return *queue;
  auto queue = std::make_unique<DeviceQueue>();
  queue->stream.emplace(device, native);
  return *queues_.emplace_back(std::move(queue));
}

void sw_stream::import_native(Device& device, void* native) {
  const auto busy = mark_busy(is_busy_);
  if (find_queue(device) != nullptr) {
    invalid("the stream has already used \"", device.name(), "\"; import before that");
  }
  queue_of(device, native);
}

void* sw_stream::export_native(Device& device) {
  const auto busy = mark_busy(is_busy_);
  if (device.memory().export_stream == nullptr) {
    invalid("backend \"", device.name(), "\" has no native stream to export");
  }
  void* native = nullptr;
  device.check(device.memory().export_stream(queue_of(device).stream->state(), &native),
               "could not export a stream");
  return native;
}

void sw_stream::lend(const Tensor& tensor, void* native) {
  const auto busy = mark_busy(is_busy_);
  Device& device = device_of(tensor);
  DeviceQueue& queue = queue_of(device);
  if (device.memory().import_stream == nullptr) return queue.drain();
  DeviceStream(device, DeviceStream::Foreign{native}).follow(*queue.stream);
}

void sw_stream::reclaim(Tensor& tensor, void* native) {
  const auto busy = mark_busy(is_busy_);
  Device& device = device_of(tensor);
  DeviceQueue& queue = queue_of(device);
  queue.hold(tensor);
  DeviceStream borrower(device, DeviceStream::Foreign{native});
  queue.stream->follow(borrower);
}

void sw_stream::wait() {
  const auto busy = mark_busy(is_busy_);
  try {
    for (const auto& queue : queues_) queue->wait();
  } catch (...) {
    wait_and_reset();
    throw;
  }
  in_flight_.clear();
}

// After a failure the caller may free anything, so no work may be left that touches it.
void sw_stream::wait_and_reset() noexcept {
  for (const auto& queue : queues_) {
    if (queue->memory() != nullptr) queue->memory()->memory().wait(queue->stream->state());
    queue->touches_host = false;
  }
  for (const auto& queue : queues_) queue->in_use.clear();
  host_copies_pending_ = false;
  in_flight_.clear();
  outputs_.clear();
}

void sw_stream::prepare(const Executable& exe) {
  device_queues_.clear();
  for (const Ref<Device>& device : exe.devices) device_queues_.push_back(&queue_of(*device));
  memory_queues_.clear();
  bases_.resize(exe.base_count);
  for (const MemoryNeed& need : exe.memories) {
    DeviceQueue& queue = need.device ? queue_of(*need.device) : host_;
    queue.free_released(exe.input_memories.size() + exe.output_memories.size());
    queue.reserve(queue.arena, need.arena);
    queue.reserve(queue.workspace, need.workspace);
    bases_[need.base] = queue.arena.data();
    memory_queues_.push_back(&queue);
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
    // Only those that the caller has released cost memory. Eager code runs many that it keeps.
    constexpr int64_t most_released = 8;
    constexpr size_t most_in_flight = 256;
    const auto is_released = [](const Ref<const Executable>& held) { return held->is_unique(); };
    if (in_flight_.size() >= most_in_flight ||
        std::ranges::count_if(in_flight_, is_released) >= most_released) {
      for (const auto& queue : queues_) queue->wait();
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
    if (input.device() != nullptr) queue_of(*input.device()).hold(input);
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

// This stream's own reference does not count: its earlier work comes first anyway.
bool sw_stream::may_overwrite(const Tensor& input, size_t index) const {
  const DeviceQueue* queue = input.device() != nullptr ? find_queue(*input.device()) : nullptr;
  return input.is_dense() && input.is_aligned() && !input.is_read_only() &&
         input.holders() == (queue != nullptr && queue->holds(input) ? 2 : 1) &&
         !arguments_.overlaps_another(index);
}

void sw_stream::start_from_copy(const Tensor& input, Tensor& output) {
  Device* memory = input.device();
  if (memory == nullptr) {
    return copy_to_dense(input.type(), input.origin(), input.strides().data(), output.origin(),
                         run_threads_);
  }
  queue_of(*memory).stream->copy(output.origin(), memory, input.origin(), memory,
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
    if (memory != nullptr) queue_of(*memory).hold(output);
    if (donor < 0) continue;
    bases_[main.first_input + donor] = output.origin();
    if (&output == inputs[donor]) continue;
    if (!inputs[donor]->is_dense()) need_host_input(exe, *inputs[donor], donor);
    start_from_copy(*inputs[donor], output);
  }
}

void sw_stream::run(const Executable& exe, Tensors inputs, std::span<Tensor*> outputs) {
  const auto busy = mark_busy(is_busy_);
  arguments_.check(exe, inputs, outputs);
  run_threads_ = std::min(threads_, exe.max_threads);
  try {
    prepare(exe);
    bind_outputs(exe, inputs, outputs);
    bind_inputs(exe, inputs);
    run_steps(exe);
    for (const auto& queue : queues_) {
      if (queue->touches_host) queue->wait();
    }
    host_copies_pending_ = false;
    progress_(exe.routines[0].steps.size(), exe.routines[0].steps.size());
  } catch (...) {
    wait_and_reset();
    throw;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) outputs[i] = outputs_[i].detach();
  }
  outputs_.clear();
}
