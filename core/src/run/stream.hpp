// Running an executable. All that changes during a run lives here.
#pragma once

#include "compile/executable.hpp"
#include "run/arguments.hpp"
#include "run/profile.hpp"

namespace samewise::core {

// What a stream holds for one device, or for the host: its memory and its backend stream.
struct DeviceQueue {
  Buffer arena;
  Buffer workspace;
  // Tensors in this memory that enqueued work may still touch, sorted by address.
  std::vector<Ref<Tensor>> in_use;
  // Whether enqueued copies may still touch host memory.
  bool touches_host = false;
  // Declared last, so that it waits for its work before the memory above is freed.
  std::optional<DeviceStream> stream;

  Device* memory() const { return stream ? memory_of(&stream->device()) : nullptr; }
  // Waits, but keeps `in_use`: for the middle of a run.
  void drain();
  void wait();
  void reserve(Buffer& buffer, int64_t bytes);
  void hold(Tensor& tensor);
  bool holds(const Tensor& tensor) const;
  // `ports` is how many inputs and outputs the next run has.
  void free_released(size_t ports);
};

}  // namespace samewise::core

struct sw_stream {
  using Tensors = std::span<sw_tensor* const>;

  explicit sw_stream(uint32_t threads, samewise::core::ProgressReport progress = {},
                     samewise::core::Profile profile = {})
      : threads_(threads), progress_(progress), profile_(std::move(profile)) {}
  ~sw_stream();

  // Entries of `outputs` that are null get new tensors, unless the run fails.
  void run(const sw_executable& executable, Tensors inputs, std::span<sw_tensor*> outputs);
  void wait();
  void import_native(sw_device& device, void* native);
  void* export_native(sw_device& device);

 private:
  using DeviceQueue = samewise::core::DeviceQueue;
  class BusyGuard;
  class StepRunner;

  DeviceQueue* find_queue(const sw_device& device) const;
  DeviceQueue& queue_of(sw_device& device);
  void prepare(const sw_executable& executable);
  void bind_inputs(const sw_executable& executable, Tensors inputs);
  void bind_outputs(const sw_executable& executable, Tensors inputs, Tensors outputs);
  bool may_overwrite(const sw_tensor& input, size_t index) const;
  void start_from_copy(const sw_tensor& input, sw_tensor& output);
  void finish_host_copies();
  void run_steps(const sw_executable& executable);
  void wait_and_reset() noexcept;

  uint32_t threads_;
  samewise::core::ProgressReport progress_;
  samewise::core::Profile profile_;
  std::atomic_flag is_busy_;
  // Executables whose programs a device may still be running.
  std::vector<samewise::core::Ref<const sw_executable>> in_flight_;
  DeviceQueue host_;
  std::vector<samewise::core::Buffer> dense_inputs_;
  std::vector<std::unique_ptr<DeviceQueue>> queues_;

  // These describe the current run, and keep their capacity for the next.
  uint32_t run_threads_ = 1;
  samewise::core::ArgumentCheck arguments_;
  std::vector<DeviceQueue*> device_queues_;
  std::vector<DeviceQueue*> memory_queues_;
  std::vector<std::byte*> bases_;
  std::vector<const int64_t*> input_strides_;  // Null for an input that is dense.
  std::vector<samewise::core::Ref<sw_tensor>> outputs_;
  std::vector<sw_view> views_;
  std::vector<const sw_view*> view_list_;
  bool host_copies_pending_ = false;
};

namespace samewise::core {

using Stream = sw_stream;

}  // namespace samewise::core
