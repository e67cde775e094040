// A plugin, from its file to its checked table.
#pragma once

#include <samewise/plugin.h>
#include <samewise/samewise.h>

#include <string>

namespace samewise::core {

using PluginEntry = const sw_plugin* (*)(const sw_host*);

// The table that every plugin gets.
const sw_host& host_table();

// Loads a shared library for good, or throws the cause.
PluginEntry load_plugin_file(const std::string& path);
// Loads it in another process first, so that a crash there only makes it unavailable. Gives why it
// must not be loaded, or nothing. With 0 `seconds` there is no time limit. Samewise's own plugins
// are not tried, so they cost no time.
std::string trial_load_failure(const std::string& path, int seconds);
// The folder that holds libsamewise.
std::string library_folder();

// What a plugin said of its latest failure on this thread.
std::string plugin_reason();

class Backend {
 public:
  // With no name, it takes the one in its table.
  Backend(std::string name, std::string path, PluginEntry entry = nullptr)
      : name_(std::move(name)), path_(std::move(path)), entry_(entry) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  // Loads the plugin, once. A failure makes it unavailable; only a lack of memory, which may be
  // temporary, is thrown. One that does not load within `seconds`, if that is not 0, has failed.
  void load(int seconds = 0);
  // Makes it unavailable without loading it.
  void refuse(std::string reason);

  const std::string& name() const { return name_; }
  const std::string& path() const { return path_; }
  // These are valid once it is loaded or refused.
  const sw_backend_info& info() const { return info_; }
  bool failed_trial() const { return failed_trial_; }  // It crashed or hung, in another process.
  const sw_plugin& table() const { return table_; }
  const sw_memory_table& memory() const { return memory_; }

 private:
  void read_table();
  void publish(uint64_t device_count);

  std::string name_;
  std::string path_;
  PluginEntry entry_;
  std::string reason_;
  bool failed_trial_ = false;
  sw_plugin table_{};
  sw_memory_table memory_{};
  sw_backend_info info_{};
};

}  // namespace samewise::core
