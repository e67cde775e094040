// Running an executable. All that changes during a run lives here.
#pragma once

#include "run/arguments.hpp"
#include "run/device_queue.hpp"
#include "run/profile.hpp"

namespace samewise::core {

using Stream = sw_stream;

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
  void lend(const sw_tensor& tensor, void* native);
  void reclaim(sw_tensor& tensor, void* native);

 private:
  using DeviceQueue = samewise::core::DeviceQueue;
  class StepRunner;

  DeviceQueue* find_queue(const sw_device& device) const;
  // A new queue is on the backend's own stream, or on `native`.
  DeviceQueue& queue_of(sw_device& device, std::optional<void*> native = {});
  void prepare(const sw_executable& executable);
  void bind_inputs(const sw_executable& executable, Tensors inputs);
  void bind_outputs(const sw_executable& executable, Tensors inputs, Tensors outputs);
  bool may_overwrite(const sw_tensor& input, size_t index) const;
  void start_from_copy(const sw_tensor& input, sw_tensor& output);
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
