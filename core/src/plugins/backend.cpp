#include "plugins/backend.hpp"

#include "base/abi_arguments.hpp"

namespace samewise::core {
namespace {

void need_entries(std::string_view table,
                  std::initializer_list<std::pair<const char*, bool>> entries) {
  for (const auto& [name, present] : entries) {
    if (!present) invalid("its ", table, " has no \"", name, "\", which is required");
  }
}

void check_memory_table(const sw_plugin& plugin, const sw_memory_table& memory) {
  need_entries("table", {{"create_stream", plugin.create_stream != nullptr}});
  need_entries("memory table", {{"allocate", memory.allocate != nullptr},
                                {"deallocate", memory.deallocate != nullptr},
                                {"measure", memory.measure != nullptr},
                                {"copy_to_device", memory.copy_to_device != nullptr},
                                {"copy_to_host", memory.copy_to_host != nullptr},
                                {"copy_within", memory.copy_within != nullptr},
                                {"wait", memory.wait != nullptr},
                                {"create_event", memory.create_event != nullptr},
                                {"destroy_event", memory.destroy_event != nullptr},
                                {"record_event", memory.record_event != nullptr},
                                {"await_event", memory.await_event != nullptr}});
}

bool is_backend_name(std::string_view name) {
  return !name.empty() && name.find_first_not_of(
                              "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") ==
                              std::string_view::npos;
}

// The NAME of ".../libsamewise_NAME.so", or nothing.
std::string_view name_in_path(std::string_view path) {
  constexpr std::string_view prefix = "libsamewise_";
  constexpr std::string_view suffix = ".so";
  const std::string_view file = path.substr(path.rfind('/') + 1);
  if (!file.starts_with(prefix) || !file.ends_with(suffix)) return {};
  return file.substr(prefix.size(), file.size() - prefix.size() - suffix.size());
}

}  // namespace

std::string plugin_reason() { return *last_error() != 0 ? last_error() : "it gave no reason"; }

void Backend::read_table() {
  if (entry_ == nullptr) entry_ = load_plugin_file(path_);
  set_last_error(SW_OK, "");
  const sw_plugin* given = entry_(&host_table());
  if (given == nullptr) {
    invalid("its sw_plugin_entry gave no table", *last_error() != 0 ? ": " : "", last_error());
  }
  const sw_plugin table = read_known_fields(given, "its table");
  if (table.abi_major != SW_ABI_MAJOR) {
    invalid("it was built for ABI ", table.abi_major, ".", table.abi_minor,
            ", but this Samewise has ABI ", SW_ABI_MAJOR, ".", SW_ABI_MINOR,
            "; build it against this release's headers");
  }
  need_entries("table", {{"name", table.name != nullptr},
                         {"version", table.version != nullptr},
                         {"opset", table.opset != 0},
                         {"accept", table.accept != nullptr},
                         {"run", table.run != nullptr}});
  if (!is_backend_name(table.name)) {
    invalid("its name \"", table.name, "\" must be letters, digits, '_' and '-'");
  }
  if ((table.capabilities & SW_CAN_CONSTANTS) != 0) {
    need_entries("table", {{"compile", table.compile != nullptr}});
  }
  if (table.memory != nullptr) {
    memory_ = read_known_fields(table.memory, "its memory table");
    check_memory_table(table, memory_);
  }
  table_ = table;
  // A file has one name, whether it is found in a folder or opened by its path.
  if (name_.empty())
    name_ = is_backend_name(name_in_path(path_)) ? name_in_path(path_) : table.name;
}

void Backend::load(int seconds) {
  if (info_.struct_size != 0) return;
  std::string failure = entry_ == nullptr ? trial_load_failure(path_, seconds) : "";
  failed_trial_ = !failure.empty();
  if (failed_trial_) return refuse(std::move(failure));
  try {
    read_table();
  } catch (const Error& error) {
    if (error.status() == SW_OUT_OF_MEMORY) throw;
    return refuse(error.what());
  }
  uint64_t count = 1;
  const sw_status status = table_.count_devices != nullptr ? table_.count_devices(&count) : SW_OK;
  if (status == SW_OUT_OF_MEMORY) {
    fail(status, "backend \"", name_, "\" could not count its devices: ", plugin_reason());
  }
  if (status != SW_OK) return refuse(plugin_reason());
  if (count == 0) return refuse("it found no device");
  publish(count);
}

void Backend::refuse(std::string reason) {
  reason_ = std::move(reason);
  if (name_.empty()) name_ = path_.empty() ? "(linked in)" : path_;
  publish(0);
}

void Backend::publish(uint64_t device_count) {
  info_ = {.struct_size = sizeof info_,
           .name = name_.c_str(),
           .version = table_.version != nullptr ? table_.version : "",
           .path = path_.c_str(),
           .reason = device_count == 0 ? reason_.c_str() : nullptr,
           .device_count = device_count,
           .priority = table_.priority};
}

}  // namespace samewise::core
