// Stands between core and the plugin under test, and watches what each run does to memory.
#pragma once

#include <samewise/cpp/context.hpp>

#include "conformance/subjects/workers/guarded_buffer.hpp"

namespace samewise::conformance {

// How to watch the calls that this thread makes while the object lives.
struct Watch {
  Watch();
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  // Whether tensors and the workspace are copied between guard pages. Never for device memory.
  bool uses_guards = true;
  // The bytes that outputs and the workspace hold on entry. 0xFF makes NaNs.
  uint8_t output_poison = 0xFF;
  uint8_t workspace_poison = 0xFF;
  // If set, it runs while the plugin is held at its first touch of an output.
  std::function<void()> on_pause;

  CauseKey breach;  // The first that was seen.
};

struct WatchedDevice {
  Context context;
  Device device;
  std::string name;  // The plugin's own; core knows the device by another.
};

// Opens a plugin behind the interposer. Once for each process.
WatchedDevice open_watched(const std::string& backend);

}  // namespace samewise::conformance
