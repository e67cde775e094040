// Times the steps of a run for a stream's profiler.
#pragma once

#include "compile/schedule.hpp"

namespace samewise::core {

class Profile {
 public:
  Profile() = default;
  Profile(sw_profiler profiler, void* user) : profiler_(profiler), user_(user) {}

  explicit operator bool() const { return profiler_ != nullptr; }

  // Around a part or a copy, on one thread.
  void begin(const ScheduleStep& step);
  void end();

  // See sw_run_args.
  void note_kernel(const char* kernel, const sw_node* const* nodes, uint64_t node_count) noexcept;

 private:
  void claim(const Node& node);
  void report(const char* kernel, uint64_t end_ns);

  sw_profiler profiler_ = nullptr;
  void* user_ = nullptr;
  const ScheduleStep* step_ = nullptr;
  bool has_kernels_ = false;
  uint64_t begin_ns_ = 0;
  // Of the current kernel. `begin` makes room in all these, as `note_kernel` cannot fail.
  Ints origins_;
  std::vector<const sw_node*> nodes_;
  std::vector<bool> is_claimed_;  // For each node of the part.
  std::vector<uint8_t> marks_;    // For each of its values.
};

}  // namespace samewise::core
