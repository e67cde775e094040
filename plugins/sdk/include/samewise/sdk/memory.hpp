// A backend with memory of its own. Derive from these classes instead of Device and Stream, and
// set `.memory = &sdk::memory_table<MyDevice>` in the Identity. MyDevice also has a
// `static constexpr int64_t dlpack_device_type`. The contracts are those of sw_memory_table.
#pragma once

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
  virtual void copy_peer(void* to, MemoryDevice& source, const void* from, uint64_t size) = 0;
  virtual void wait() = 0;
  virtual void record(Event& event) = 0;
  virtual void await(Event& event) = 0;
  virtual void* native() = 0;
};

// Its create_stream must give a MemoryStream.
class MemoryDevice : public Device {
 public:
  virtual void* allocate(uint64_t size) = 0;
  virtual void deallocate(MemoryStream* after, void* address) noexcept = 0;
  virtual void measure(sw_memory_figures& figures) = 0;
  virtual std::unique_ptr<Event> create_event() = 0;
  virtual std::unique_ptr<MemoryStream> import_stream(void* native) = 0;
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

}  // namespace detail

template <class MyDevice>
[[gnu::visibility("hidden")]] inline constexpr sw_memory_table memory_table = {
    .struct_size = sizeof(sw_memory_table),
    .dlpack_device_type = MyDevice::dlpack_device_type,
    .allocate =
        [](void* device, uint64_t size, void** out_address) {
          return guarded([&] { *out_address = detail::memory_device(device).allocate(size); });
        },
    .deallocate =
        [](void* device, void* stream, void* address) {
          detail::memory_device(device).deallocate(detail::memory_stream(stream), address);
        },
    .figures =
        [](void* device, sw_memory_figures* out_figures) {
          return guarded([&] { detail::memory_device(device).measure(*out_figures); });
        },
    .copy_to_device = detail::copy<&MemoryStream::copy_to_device>,
    .copy_to_host = detail::copy<&MemoryStream::copy_to_host>,
    .copy_within = detail::copy<&MemoryStream::copy_within>,
    .copy_peer =
        [](void* stream, void* to, void* from_device, const void* from, uint64_t size) {
          MemoryDevice& source = detail::memory_device(from_device);
          return guarded([&] { detail::memory_stream(stream)->copy_peer(to, source, from, size); });
        },
    .wait = [](void* stream) { return guarded([&] { detail::memory_stream(stream)->wait(); }); },
    .create_event =
        [](void* device, void** out_event) {
          return guarded(
              [&] { *out_event = detail::memory_device(device).create_event().release(); });
        },
    .destroy_event = detail::destroy<Event>,
    .record_event = detail::use_event<&MemoryStream::record>,
    .await_event = detail::use_event<&MemoryStream::await>,
    .export_stream =
        [](void* stream, void** out_native) {
          return guarded([&] { *out_native = detail::memory_stream(stream)->native(); });
        },
    .import_stream =
        [](void* device, void* native, void** out_stream) {
          return guarded([&] {
            Stream* stream = detail::memory_device(device).import_stream(native).release();
            *out_stream = stream;
          });
        },
};

}  // namespace samewise::sdk
