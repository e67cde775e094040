// An opened device, and a stream on it. Calls into a plugin go through here.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "base/error.hpp"
#include "base/ref.hpp"
#include "plugins/backend.hpp"

namespace samewise::core {
struct Node;
}

struct sw_device : samewise::core::RefCounted {
  sw_device(std::shared_ptr<const samewise::core::Backend> backend, uint64_t index,
            std::span<const sw_option* const> options);
  ~sw_device();

  const std::string& name() const { return name_; }
  const sw_device_info& info() const { return info_; }
  const sw_plugin& table() const { return backend_->table(); }
  const sw_memory_table& memory() const { return backend_->memory(); }
  void* state() const { return state_; }
  uint64_t index() const { return index_; }
  // Tells this device from every other that the process opens.
  uint64_t serial() const { return serial_; }
  bool can(uint64_t capability) const { return (table().capabilities & capability) != 0; }
  bool has_own_memory() const { return table().memory != nullptr; }
  // Whether `copy_peer` reaches this device from the other.
  bool is_peer_of(const sw_device& other) const {
    return backend_ == other.backend_ && memory().copy_peer != nullptr;
  }

  // Why the device does not take the node; nothing if it does.
  std::optional<std::string> refusal(const samewise::core::Node& node, sw_allow allow) const;
  sw_memory_figures figures() const;

  // Throws the plugin's failure as `backend "name" <action>: reason`.
  void check(sw_status status, std::string_view action) const {
    if (status != SW_OK) [[unlikely]]
      raise(status, action);
  }
  [[noreturn]] void raise(sw_status status, std::string_view action) const;

 private:
  std::shared_ptr<const samewise::core::Backend> backend_;
  std::string name_;
  uint64_t index_;
  uint64_t serial_;
  void* state_ = nullptr;
  sw_device_info info_{};
};

namespace samewise::core {

using Device = sw_device;

// The device whose memory holds what `device` computes on; null for the host's.
inline Device* memory_of(Device* device) {
  return device != nullptr && device->has_own_memory() ? device : nullptr;
}

inline std::string memory_name(const Device* memory) {
  return memory != nullptr ? memory->name() : "host";
}

class DeviceStream {
 public:
  // A new stream of the backend, or the caller's `native` one.
  explicit DeviceStream(Device& device, std::optional<void*> native = {});
  // A native stream that is only ordered against others. It has no work of ours to wait for.
  struct Foreign {
    void* native;
  };
  DeviceStream(Device& device, Foreign stream) : DeviceStream(device, stream.native) {
    is_foreign_ = true;
  }
  DeviceStream(const DeviceStream&) = delete;
  DeviceStream& operator=(const DeviceStream&) = delete;
  ~DeviceStream();

  Device& device() const { return *device_; }
  void* state() const { return state_; }

  // The rest is for a device with its own memory.

  // Enqueues a copy. One side is this device's memory; the other is too, or is the host's, or is
  // a peer's as the source.
  void copy(void* to, Device* to_memory, const void* from, Device* from_memory, int64_t size);
  // Holds this stream's later work until the work now on `other` is done.
  void follow(DeviceStream& other);
  void wait() { device_->check(device_->memory().wait(state_), "failed"); }

 private:
  Ref<Device> device_;
  void* state_ = nullptr;
  void* event_ = nullptr;
  bool is_foreign_ = false;
};

}  // namespace samewise::core
