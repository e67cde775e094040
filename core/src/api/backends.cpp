#include <samewise/devices.h>

#include "api/entry.hpp"
#include "plugins/context.hpp"

using namespace samewise::core;

sw_status sw_context_create(sw_context** out_context) {
  return api_make(out_context, "out_context", [] { return std::make_unique<Context>(); });
}

void sw_context_release(sw_context* context) { delete context; }

sw_status sw_context_add_plugin(sw_context* context, PluginEntry entry) {
  return api_call([&] { need(context, "context").add_plugin(&need(entry, "entry")); });
}

sw_status sw_context_backends(sw_context* context, const sw_backend_info* const** out_backends,
                              uint64_t* out_count) {
  return api_list(out_backends, "out_backends", out_count,
                  [&] { return need(context, "context").list_backends(); });
}

sw_status sw_device_open(sw_context* context, const char* name, const sw_option* const* options,
                         uint64_t option_count, sw_device** out_device) {
  return api_make(out_device, "out_device", [&] {
    std::deque<sw_option> copies;
    std::vector<const sw_option*> list;
    for (const sw_option* given : need_list(options, option_count, "options")) {
      const sw_option& option = copies.emplace_back(read_struct(given, "an option"));
      need(option.key, "an option's key");
      need(option.value, "an option's value");
      list.push_back(&option);
    }
    return need(context, "context").open(&need(name, "name"), list);
  });
}

sw_status sw_context_default_device(sw_context* context, uint64_t index, sw_device** out_device) {
  return api_make(out_device, "out_device", [&] {
    const auto devices = need(context, "context").default_devices();
    return index < devices.size() ? devices[index] : Ref<Device>();
  });
}

void sw_device_retain(sw_device* device) { Ref(device).detach(); }
void sw_device_release(sw_device* device) { release(device); }

const sw_device_info* sw_device_describe(const sw_device* device) {
  return device != nullptr ? &device->info() : nullptr;
}

sw_status sw_device_memory(sw_device* device, sw_memory_figures* out_figures) {
  return api_call([&] {
    read_known_fields(out_figures, "out_figures");
    write_struct(out_figures, need(device, "device").figures());
  });
}
