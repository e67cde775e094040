// Finding and opening backends.
#pragma once

#include <samewise/cpp/error.hpp>
#include <span>
#include <utility>
#include <vector>

namespace samewise {

// A default Device stands for the host's memory.
class Device : public detail::Handle<sw_device, sw_device_release> {
 public:
  Device() = default;
  // Takes over the caller's reference.
  static Device adopt(sw_device* owned) {
    Device made;
    made.own(owned);
    return made;
  }
  // Adds a reference of its own.
  static Device share(sw_device* borrowed) {
    sw_device_retain(borrowed);
    return adopt(borrowed);
  }

  const sw_device_info& info() const {
    if (!*this) throw Error(SW_INVALID_ARGUMENT, "the device is empty");
    return *sw_device_describe(get());
  }
  std::string name() const { return info().name; }
};

class Context : public detail::Handle<sw_context, sw_context_release> {
 public:
  using Options = std::vector<std::pair<std::string, std::string>>;

  Context() {
    sw_context* context = nullptr;
    check(sw_context_create(&context));
    own(context);
  }

  void add_plugin(const sw_plugin* (*entry)(const sw_host*)) const {
    check(sw_context_add_plugin(get(), entry));
  }

  // Loads every plugin. The list is valid while the context lives.
  std::span<const sw_backend_info* const> backends() const {
    const sw_backend_info* const* list = nullptr;
    uint64_t count = 0;
    check(sw_context_backends(get(), &list, &count));
    return {list, count};
  }

  // "onednn", "cuda:1" or a plugin's path.
  Device open(const std::string& name, const Options& options = {}) const {
    std::vector<sw_option> exposed;
    std::vector<const sw_option*> list;
    exposed.reserve(options.size());
    for (const auto& [key, value] : options) {
      exposed.push_back({sizeof(sw_option), key.c_str(), value.c_str()});
      list.push_back(&exposed.back());
    }
    sw_device* device = nullptr;
    check(sw_device_open(get(), name.c_str(), list.data(), list.size(), &device));
    return Device::adopt(device);
  }

  std::vector<Device> open_all(const std::vector<std::string>& names) const {
    std::vector<Device> devices;
    for (const std::string& name : names) devices.push_back(open(name));
    return devices;
  }
};

}  // namespace samewise
