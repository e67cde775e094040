// A backend with memory of its own. Derive from these classes instead of Device and Stream. The
// device also has a `static constexpr int64_t dlpack_device_type`. The contracts are those of
// sw_memory_table.
#pragma once

#include <concepts>
#include <samewise/sdk/backend.hpp>

namespace samewise::sdk {

class Event {
 public:
  virtual ~Event() = default;
};

class MemoryDevice;

class MemoryStream : public Stream {
 public:
  virtual void copy_to_device(void* to, const void* from, uint64_t size) = 0;
  virtual void copy_to_host(void* to, const void* from, uint64_t size) = 0;
  virtual void copy_within(void* to, const void* from, uint64_t size) = 0;
  virtual void wait() = 0;
  virtual void record_event(Event& event) = 0;
  virtual void await_event(Event& event) = 0;

  // Only called if the device sets `has_peer_copy`.
  virtual void copy_peer(void* /*to*/, MemoryDevice& /*source*/, const void* /*from*/,
                         uint64_t /*size*/) {
    throw Error(SW_BACKEND_ERROR, "it sets has_peer_copy, but has no copy_peer");
  }
  virtual void* export_stream() { throw Error(SW_INVALID_ARGUMENT, "it has no native streams"); }
};

class MemoryDevice : public Device {
 public:
  // Without it, core copies from one device to another through the host.
  static constexpr bool has_peer_copy = false;

  // It must give a MemoryStream.
  std::unique_ptr<Stream> create_stream() override = 0;
  virtual void* allocate(uint64_t size) = 0;
  virtual void deallocate(MemoryStream* after, void* address) noexcept = 0;
  virtual void measure(sw_memory_figures& figures) = 0;
  virtual std::unique_ptr<Event> create_event() = 0;
  virtual std::unique_ptr<MemoryStream> import_stream(void* /*native*/) {
    throw Error(SW_INVALID_ARGUMENT, "it has no native streams");
  }
};

namespace detail {

inline MemoryDevice& memory_device(void* device) {
  return *static_cast<MemoryDevice*>(static_cast<Device*>(device));
}
inline MemoryStream* memory_stream(void* stream) {
  return static_cast<MemoryStream*>(static_cast<Stream*>(stream));
}

template <auto Copy>
sw_status copy(void* stream, void* to, const void* from, uint64_t size) {
  return guarded([&] { (memory_stream(stream)->*Copy)(to, from, size); });
}

template <auto Use>
sw_status use_event(void* stream, void* event) {
  return guarded([&] { (memory_stream(stream)->*Use)(*static_cast<Event*>(event)); });
}

inline sw_status copy_peer(void* stream, void* to, void* source, const void* from, uint64_t size) {
  return guarded([&] { memory_stream(stream)->copy_peer(to, memory_device(source), from, size); });
}

template <class MyDevice>
[[gnu::visibility("hidden")]] inline constexpr sw_memory_table memory_table = {
    .struct_size = sizeof(sw_memory_table),
    .dlpack_device_type = MyDevice::dlpack_device_type,
    .allocate =
        [](void* device, uint64_t size, void** out_address) {
          return guarded([&] { *out_address = memory_device(device).allocate(size); });
        },
    .deallocate =
        [](void* device, void* stream, void* address) {
          memory_device(device).deallocate(memory_stream(stream), address);
        },
    .measure =
        [](void* device, sw_memory_figures* out_figures) {
          return guarded([&] { memory_device(device).measure(*out_figures); });
        },
    .copy_to_device = copy<&MemoryStream::copy_to_device>,
    .copy_to_host = copy<&MemoryStream::copy_to_host>,
    .copy_within = copy<&MemoryStream::copy_within>,
    .copy_peer = MyDevice::has_peer_copy ? copy_peer : nullptr,
    .wait = [](void* stream) { return guarded([&] { memory_stream(stream)->wait(); }); },
    .create_event =
        [](void* device, void** out_event) {
          return guarded([&] { *out_event = memory_device(device).create_event().release(); });
        },
    .destroy_event = destroy<Event>,
    .record_event = use_event<&MemoryStream::record_event>,
    .await_event = use_event<&MemoryStream::await_event>,
    .export_stream =
        [](void* stream, void** out_native) {
          return guarded([&] { *out_native = memory_stream(stream)->export_stream(); });
        },
    .import_stream =
        [](void* device, void* native, void** out_stream) {
          return guarded([&] {
            Stream* stream = memory_device(device).import_stream(native).release();
            *out_stream = stream;
          });
        },
};

template <std::derived_from<MemoryDevice> MyDevice>
[[gnu::visibility("hidden")]] inline constexpr const sw_memory_table* memory_table_of<MyDevice> =
    &memory_table<MyDevice>;

}  // namespace detail
}  // namespace samewise::sdk
