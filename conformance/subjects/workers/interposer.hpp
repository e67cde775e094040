// Stands between core and the plugin under test, and watches what each run does to memory.
#pragma once

#include <samewise/cpp/context.hpp>

#include "conformance/subjects/subject.hpp"
#include "conformance/subjects/workers/guarded_buffer.hpp"

namespace samewise::conformance {

constexpr uint8_t first_poison = 0xFF;  // It makes NaNs.

struct RunSettings {
  // The bytes that outputs and the workspace hold on entry.
  uint8_t output_poison = first_poison;
  uint8_t workspace_poison = first_poison;
  // If set, it runs while the plugin is held at its first touch of an output.
  std::function<void()> on_pause = {};
  // Whether tensors and the workspace are copied between guard pages. Never for device memory.
  bool uses_guards = true;
};

// Watches the calls that this thread makes while the object lives.
struct Watch : RunSettings {
  explicit Watch(const RunSettings& settings = {});
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  CauseKey breach;  // The first that was seen.
};

struct WatchedDevice {
  Context context;
  Device device;
  std::string name;  // The plugin's own; core knows the device by another.
};

// Opens a plugin behind the interposer. Once for each process.
WatchedDevice open_watched(const std::string& backend);

// Such a plugin as a subject, whose runs are held to the contract of plugin.h. In contract.cpp.
std::unique_ptr<Subject> open_checked_plugin(const std::string& backend,
                                             const SubjectOptions& options);

}  // namespace samewise::conformance
