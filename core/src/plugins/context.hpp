// The plugins that a frontend can reach, and the devices that it has opened.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "memory/constant.hpp"
#include "plugins/device.hpp"

struct sw_context {
  using Backend = samewise::core::Backend;
  using DeviceRef = samewise::core::Ref<sw_device>;

  sw_context();

  void add_plugin(samewise::core::PluginEntry entry);
  std::span<const sw_backend_info* const> list_backends();
  DeviceRef open(std::string_view name, std::span<const sw_option* const> options);
  // Those of SAMEWISE_BACKENDS, or the first of each backend that may be used without being named.
  std::vector<DeviceRef> default_devices();

  samewise::core::FoldedConstants& folded() const { return *folded_; }

 private:
  void search(const std::string& folder);
  std::shared_ptr<Backend> find(std::string_view name) const;
  std::shared_ptr<Backend> by_name(std::string_view name) const;
  std::shared_ptr<Backend> by_path(std::string_view path);
  std::vector<std::shared_ptr<Backend>> load_all();
  DeviceRef open_shared(const std::shared_ptr<Backend>& backend, uint64_t index);

  std::mutex mutex_;
  std::vector<std::string> folders_;
  std::vector<std::shared_ptr<Backend>> named_;  // Found in the folders, or linked in.
  std::vector<std::shared_ptr<Backend>> by_path_;
  std::map<std::pair<const Backend*, uint64_t>, DeviceRef> opened_;  // By the device's index.
  // Earlier lists stay, since callers may still hold them.
  std::deque<std::vector<const sw_backend_info*>> lists_;
  std::shared_ptr<samewise::core::FoldedConstants> folded_;
};

namespace samewise::core {
using Context = sw_context;
}
