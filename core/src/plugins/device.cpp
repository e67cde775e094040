#include "plugins/device.hpp"

#include <algorithm>

#include "graph/graph.hpp"

namespace samewise::core {
namespace {

// The latest op set that the node draws on, through its op, its types or its attributes' values.
uint32_t opset_of(const Node& node) {
  uint32_t latest = node.def != nullptr ? node.def->id.since : 1;
  for (const Values* values : {&node.operands, &node.results}) {
    for (const Value* value : *values) latest = std::max(latest, find_dtype(value->dtype)->since);
  }
  for (size_t i = 0; node.def != nullptr && i < node.attribute_count; ++i) {
    for (const Choice& choice : node.def->attributes[i].choices) {
      if (choice.value == node.attributes[i]->int_value) latest = std::max(latest, choice.since);
    }
  }
  return latest;
}

}  // namespace

DeviceStream::DeviceStream(Device& device, std::optional<void*> native) : device_(&device) {
  if (native) {
    const auto import = device.memory().import_stream;
    if (import == nullptr) invalid("backend \"", device.name(), "\" cannot import a stream");
    device.check(import(device.state(), *native, &state_), "could not import a stream");
  } else if (const auto create = device.table().create_stream) {
    device.check(create(device.state(), &state_), "could not make a stream");
  }
}

DeviceStream::~DeviceStream() {
  if (device_->has_own_memory() && !is_foreign_) device_->memory().wait(state_);
  if (event_ != nullptr) device_->memory().destroy_event(event_);
  if (device_->table().destroy_stream != nullptr) device_->table().destroy_stream(state_);
}

void DeviceStream::copy(void* to, Device* to_memory, const void* from, Device* from_memory,
                        int64_t size) {
  if (size == 0) return;
  const sw_memory_table& memory = device_->memory();
  const auto enqueue = [&] {
    if (to_memory == nullptr) return memory.copy_to_host(state_, to, from, size);
    if (from_memory == nullptr) return memory.copy_to_device(state_, to, from, size);
    if (from_memory == to_memory) return memory.copy_within(state_, to, from, size);
    return memory.copy_peer(state_, to, from_memory->state(), from, size);
  };
  device_->check(enqueue(), "could not copy");
}

void DeviceStream::follow(DeviceStream& other) {
  const Device& source = other.device();
  if (other.event_ == nullptr) {
    void* event = nullptr;  // After a failure it may hold anything.
    source.check(source.memory().create_event(source.state(), &event), "could not make an event");
    other.event_ = event;
  }
  source.check(source.memory().record_event(other.state_, other.event_),
               "could not record an event");
  device_->check(device_->memory().await_event(state_, other.event_), "could not await an event");
}

}  // namespace samewise::core

using namespace samewise::core;

sw_device::sw_device(std::shared_ptr<const Backend> backend, uint64_t index,
                     std::span<const sw_option* const> options)
    : backend_(std::move(backend)),
      name_(index == 0 ? backend_->name() : join(backend_->name(), ":", index)),
      index_(index) {
  static std::atomic<uint64_t> opened_so_far = 0;
  serial_ = ++opened_so_far;
  sw_opened opened{.struct_size = sizeof opened};
  if (table().open != nullptr) {
    const sw_open_args args{sizeof args, index, options.data(), options.size()};
    const sw_status status = table().open(&args, &opened);
    if (status == SW_INVALID_ARGUMENT || status == SW_OUT_OF_MEMORY) {
      fail(status, "backend \"", name_, "\" did not open: ", plugin_reason());
    }
    if (status != SW_OK) {
      fail(SW_UNAVAILABLE, "backend \"", name_, "\" is unavailable: ", plugin_reason());
    }
  } else if (!options.empty()) {
    invalid("backend \"", name_, "\" did not open: it has no option \"", options[0]->key, "\"");
  }
  state_ = opened.device;
  info_ = {.struct_size = sizeof info_,
           .name = name_.c_str(),
           .description = opened.description != nullptr ? opened.description : "cpu",
           .backend = &backend_->info(),
           .has_own_memory = has_own_memory() ? 1U : 0U};
}

sw_device::~sw_device() {
  if (table().close != nullptr) table().close(state_);
}

std::optional<std::string> sw_device::refusal(const Node& node, sw_allow allow) const {
  if (const uint32_t needed = opset_of(node); table().opset < needed) {
    return join("it was written for op set ", table().opset, ", but this node needs ", needed);
  }
  set_last_error(SW_OK, "");
  const sw_status status = table().accept(state_, &node, allow);
  if (status == SW_OK) return std::nullopt;
  if (status == SW_DECLINED) return plugin_reason();
  raise(status, join("failed when it was offered ", node.label()));
}

sw_memory_figures sw_device::figures() const {
  if (!has_own_memory()) invalid("backend \"", name_, "\" has no memory of its own");
  sw_memory_figures result{.struct_size = sizeof result};
  check(memory().measure(state_, &result), "could not measure its memory");
  return result;
}

void sw_device::raise(sw_status status, std::string_view action) const {
  // Any other status would read as a fault of the caller, or as an ordinary decline.
  fail(status == SW_OUT_OF_MEMORY ? status : SW_BACKEND_ERROR, "backend \"", name_, "\" ", action,
       ": ", plugin_reason());
}
