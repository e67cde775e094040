// sw_compile_options, checked.
#pragma once

#include "plugins/context.hpp"

namespace samewise::core {

// Tells the caller how far some work is, and throws if the caller wants it stopped.
struct ProgressReport {
  sw_progress callback = nullptr;
  void* user = nullptr;

  void operator()(uint64_t done, uint64_t total) const {
    if (callback != nullptr && callback(user, done, total) != 0) stop();
  }
  [[noreturn]] static void stop() { fail(SW_CANCELLED, "the work was cancelled"); }
};

struct CompileOptions {
  Context* context;
  std::vector<Ref<Device>> devices;
  sw_allow allow = 0;
  bool expand_composites = false;
  bool verbatim = false;
  uint32_t max_threads = 1;
  // For each of the graph's inputs and outputs; null for the host.
  std::vector<Device*> input_memories;
  std::vector<Device*> output_memories;
  ProgressReport progress;
  Ints donations;  // For each output, an input or -1.
};

}  // namespace samewise::core
