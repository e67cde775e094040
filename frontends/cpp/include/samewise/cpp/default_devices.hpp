// The devices that are used where none is named.
#pragma once

#include <samewise/devices.h>

#include <samewise/cpp/context.hpp>

namespace samewise {

// See sw_context_default_device.
inline std::vector<Device> default_devices(const Context& context) {
  std::vector<Device> devices;
  while (true) {
    sw_device* device = nullptr;
    check(sw_context_default_device(context.get(), devices.size(), &device));
    if (device == nullptr) return devices;
    devices.push_back(Device::adopt(device));
  }
}

}  // namespace samewise
