// Listing the plugins, each in a process of its own, so that one that crashes or hangs while it
// loads is only unavailable.
#pragma once

#include <string>
#include <vector>

namespace samewise::conformance {

struct PluginListing {
  std::string name;
  std::string version = {};
  std::string path = {};
  std::vector<std::string> devices = {};  // Their descriptions.
  std::string reason = {};                // Why it is unavailable; empty if it is available.
  int64_t priority = 0;
  bool has_died = false;  // It crashed or hung, and did not say why it is unavailable.

  bool is_default() const { return reason.empty() && priority > 0; }
};

// The names and paths of the files that a context finds, in its order. Nothing is loaded.
std::vector<PluginListing> plugin_files();

inline constexpr double usual_load_seconds = 10;

// Takes an entry of --backends. For "cuda:1" it lists that device alone.
PluginListing list_plugin(const std::string& backend, double seconds = usual_load_seconds);

// Every plugin that is found: the available ones by priority, and then the others.
std::vector<PluginListing> list_plugins(double seconds = usual_load_seconds);

}  // namespace samewise::conformance
