// A backend as two classes, and the plugin table that is made from them:
//
//   const sw_plugin* sw_plugin_entry(const sw_host* host) {
//     return samewise::sdk::export_backend<MyDevice>(
//         host, {.name = "mine", .version = "1.0", .opset = 1, .priority = 10});
//   }
#pragma once

#include <memory>
#include <optional>
#include <samewise/sdk/host.hpp>
#include <samewise/sdk/node.hpp>
#include <string>
#include <vector>

namespace samewise::sdk {

// What changes during a run, such as library handles. One thread uses it at a time.
class Stream {
 public:
  virtual ~Stream() = default;
};

// A compiled subgraph. Many threads run it at once.
class Program {
 public:
  virtual ~Program() = default;
  virtual uint64_t workspace_size() const { return 0; }
  // Whether it takes up the subgraph's `may_reuse` for this output.
  virtual bool reuses(size_t /*output*/) const { return false; }
  virtual void run(const sw_run_args& args) const = 0;
};

// The stream that Device::create_stream made.
template <class MyStream>
MyStream& stream_of(const sw_run_args& args) {
  return static_cast<MyStream&>(*static_cast<Stream*>(args.stream));
}

namespace detail {
template <class MyDevice>
sw_status open(const sw_open_args* args, sw_opened* out_opened);
}

// The user's settings for a device. Those that its constructor does not take are an error.
class Options {
 public:
  uint64_t device_index() const { return index_; }

  std::optional<std::string> take(std::string_view key) {
    std::optional<std::string> value;
    std::erase_if(left_, [&](const sw_option* option) {
      if (option->key == key) value = option->value;
      return option->key == key;
    });
    return value;
  }

 private:
  template <class MyDevice>
  friend sw_status detail::open(const sw_open_args*, sw_opened*);

  explicit Options(const sw_open_args& args)
      : index_(args.index), left_(args.options, args.options + args.option_count) {}

  void check_all_taken() const {
    if (left_.empty()) return;
    throw Error(SW_INVALID_ARGUMENT, "it has no option \"" + std::string(left_[0]->key) + "\"");
  }

  uint64_t index_;
  std::vector<const sw_option*> left_;
};

// Why a node is declined; nothing if it is accepted.
using Refusal = std::optional<std::string>;

// An opened device. Its constructor takes nothing or an Options&, and throws an Error with
// SW_UNAVAILABLE if it cannot start. With several devices, add `static uint64_t count()`.
// Many threads call it at once.
class Device {
 public:
  virtual ~Device() = default;
  // Valid while the device lives.
  virtual const char* description() const { return "cpu"; }
  virtual Refusal refuse(const Node& node, sw_allow allow) const = 0;
  virtual std::unique_ptr<Program> compile(const sw_subgraph& subgraph) = 0;
  virtual std::unique_ptr<Stream> create_stream() { return nullptr; }
};

// See sw_plugin.
struct BackendInfo {
  const char* name;
  const char* version;
  uint32_t opset;
  int32_t priority;
  uint64_t capabilities = 0;
};

namespace detail {

// memory.hpp has that of a MemoryDevice.
template <class MyDevice>
[[gnu::visibility("hidden")]] inline constexpr const sw_memory_table* memory_table_of = nullptr;

template <class MyDevice>
sw_status open(const sw_open_args* args, sw_opened* out_opened) {
  return guarded([&] {
    Options options(*args);
    std::unique_ptr<Device> device;
    if constexpr (std::is_constructible_v<MyDevice, Options&>) {
      device = std::make_unique<MyDevice>(options);
    } else {
      device = std::make_unique<MyDevice>();
    }
    options.check_all_taken();
    out_opened->description = device->description();
    out_opened->device = device.release();
  });
}

template <class MyDevice>
sw_status count_devices(uint64_t* out_count) {
  return guarded([&] {
    if constexpr (requires { MyDevice::count(); }) {
      *out_count = MyDevice::count();
    } else {
      *out_count = 1;
    }
  });
}

inline sw_status accept(void* device, const sw_node* node, sw_allow allow) {
  Refusal refusal;
  const sw_status status =
      guarded([&] { refusal = static_cast<const Device*>(device)->refuse(node, allow); });
  return refusal ? host().fail(SW_DECLINED, refusal->c_str()) : status;
}

inline sw_status compile(void* device, const sw_subgraph* subgraph, sw_compiled* out_compiled) {
  return guarded([&] {
    std::unique_ptr<Program> program = static_cast<Device*>(device)->compile(*subgraph);
    out_compiled->workspace_size = program->workspace_size();
    for (size_t i = 0; i < subgraph->output_count; ++i)
      out_compiled->reuses[i] = program->reuses(i);
    out_compiled->program = program.release();
  });
}

inline sw_status run(const sw_run_args* args) {
  return guarded([&] { static_cast<const Program*>(args->program)->run(*args); });
}

inline sw_status create_stream(void* device, void** out_stream) {
  return guarded([&] { *out_stream = static_cast<Device*>(device)->create_stream().release(); });
}

template <class T>
void destroy(void* object) {
  delete static_cast<T*>(object);
}

}  // namespace detail

// Hidden, or the loader would give one table to all plugins whose classes have the same name.
template <class MyDevice>
[[gnu::visibility("hidden")]] const sw_plugin* export_backend(const sw_host* host,
                                                              const BackendInfo& info) {
  detail::host_table.store(host, std::memory_order_relaxed);
  static const sw_plugin table = {
      .struct_size = sizeof(sw_plugin),
      .abi_major = SW_ABI_MAJOR,
      .abi_minor = SW_ABI_MINOR,
      .opset = info.opset,
      .priority = info.priority,
      .capabilities = info.capabilities,
      .name = info.name,
      .version = info.version,
      .accept = detail::accept,
      .run = detail::run,
      .compile = detail::compile,
      .destroy_program = detail::destroy<Program>,
      .count_devices = detail::count_devices<MyDevice>,
      .open = detail::open<MyDevice>,
      .close = detail::destroy<Device>,
      .create_stream = detail::create_stream,
      .destroy_stream = detail::destroy<Stream>,
      .memory = detail::memory_table_of<MyDevice>,
  };
  return &table;
}

}  // namespace samewise::sdk
