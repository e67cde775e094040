#include "plugins/context.hpp"

#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <ranges>

#include "base/abi_arguments.hpp"

using namespace samewise::core;

namespace {

namespace fs = std::filesystem;

// How long a plugin that the user did not name may take to load.
constexpr int unnamed_load_seconds = 10;

// "libsamewise_onednn.so" gives "onednn", so that one plugin is found without loading the others.
std::string backend_name_of(const fs::path& file) {
  std::string name = file.stem();
  for (const std::string_view prefix : {"lib", "samewise_"}) {
    if (name.starts_with(prefix) && name != prefix) name.erase(0, prefix.size());
  }
  return name;
}

// Not with fs::directory_iterator, which ends the process if an allocation fails.
std::vector<fs::path> libraries_in(const std::string& folder) {
  const auto close = [](DIR* opened) { closedir(opened); };
  const std::unique_ptr<DIR, decltype(close)> listing(opendir(folder.c_str()));
  if (!listing && errno == ENOMEM) throw std::bad_alloc();
  std::vector<fs::path> files;
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    const fs::path name = entry->d_name;
    if (name.extension() == ".so") files.push_back(folder / name);
  }
  std::ranges::sort(files);
  return files;
}

// Takes the ":1" off "cuda:1".
uint64_t take_device_index(std::string_view& name) {
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return 0;
  uint64_t index = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(&name[colon] + 1, end, index);
  if (error != std::errc() || stop != end) return 0;
  name = name.substr(0, colon);
  return index;
}

std::string unavailability(const Backend& backend) {
  return join("backend \"", backend.name(), "\" is unavailable: ", backend.info().reason);
}

void need_available(const Backend& backend) {
  if (backend.info().reason != nullptr) fail(SW_UNAVAILABLE, unavailability(backend));
}

}  // namespace

sw_context::sw_context() : folded_(std::make_shared<FoldedConstants>()) {
  const std::string_view setting = text_or_empty(std::getenv("SAMEWISE_PLUGIN_PATH"));
  for (const auto entry : std::views::split(setting, ':')) {
    const std::string folder(entry.begin(), entry.end());
    if (folder.starts_with('/')) {
      search(folder);
    } else if (!folder.empty()) {
      // It would load code from whatever the working directory happens to be.
      host_table().log(SW_LOG_WARNING, join("SAMEWISE_PLUGIN_PATH: \"", folder,
                                            "\" is ignored, since it is not absolute")
                                           .c_str());
    }
  }
  search(library_folder() + "/samewise");
}

void sw_context::search(const std::string& folder) {
  folders_.push_back(folder);
  std::error_code error;
  for (const fs::path& file : libraries_in(folder)) {
    const auto backend = std::make_shared<Backend>(backend_name_of(file), file);
    if (const auto first = find(backend->name())) {
      if (fs::equivalent(file, first->path(), error)) continue;
      backend->refuse(join(file.string(), " is hidden by ", first->path(),
                           ", which has the same name; rename or remove one"));
    }
    named_.push_back(backend);
  }
}

std::shared_ptr<Backend> sw_context::find(std::string_view name) const {
  const auto found = std::ranges::find(named_, name, &Backend::name);
  return found != named_.end() ? *found : nullptr;
}

std::shared_ptr<Backend> sw_context::by_name(std::string_view name) const {
  if (auto backend = find(name)) return backend;
  const std::string known = separated(named_, ", ", &Backend::name);
  const std::string folders = separated(folders_, ", ");
  fail(SW_UNAVAILABLE, "backend \"", name, "\" is unavailable: there is no libsamewise_", name,
       ".so in ", folders, ". The backends there are: ", known.empty() ? "none" : known,
       ". Give a plugin's path, or add its folder to SAMEWISE_PLUGIN_PATH");
}

std::shared_ptr<Backend> sw_context::by_path(std::string_view path) {
  std::error_code error;
  const std::string absolute = fs::absolute(path, error);
  const auto found = std::ranges::find(by_path_, absolute, &Backend::path);
  if (found != by_path_.end()) return *found;
  auto backend = std::make_shared<Backend>("", absolute);
  backend->load();
  need_available(*backend);
  return by_path_.emplace_back(std::move(backend));
}

void sw_context::add_plugin(PluginEntry entry) {
  const auto backend = std::make_shared<Backend>("", "", entry);
  const std::lock_guard lock(mutex_);
  backend->load();
  if (backend->table().name == nullptr) need_available(*backend);
  if (find(backend->name())) invalid("there already is a backend \"", backend->name(), "\"");
  named_.push_back(backend);
}

std::vector<std::shared_ptr<Backend>> sw_context::load_all() {
  for (const auto& backend : named_) {
    if (backend->info().struct_size != 0) continue;
    backend->load(unnamed_load_seconds);
    if (backend->failed_trial()) host_table().log(SW_LOG_WARNING, unavailability(*backend).c_str());
  }
  auto sorted = named_;
  std::ranges::stable_sort(sorted, std::greater{},
                           [](const auto& backend) { return backend->info().priority; });
  return sorted;
}

std::span<const sw_backend_info* const> sw_context::list_backends() {
  const std::lock_guard lock(mutex_);
  if (lists_.empty() || lists_.back().size() != named_.size()) {
    std::vector<const sw_backend_info*> list;
    for (const auto& backend : load_all()) list.push_back(&backend->info());
    lists_.push_back(std::move(list));
  }
  return lists_.back();
}

Ref<Device> sw_context::open_shared(const std::shared_ptr<Backend>& backend, uint64_t index) {
  Ref<Device>& device = opened_[{backend.get(), index}];
  if (!device) device = Ref<Device>::make(backend, index, std::span<const sw_option* const>());
  return device;
}

Ref<Device> sw_context::open(std::string_view name, std::span<const sw_option* const> options) {
  if (name.empty()) invalid("the backend's name is empty");
  const uint64_t index = take_device_index(name);
  const std::lock_guard lock(mutex_);
  const bool is_path = name.find('/') != std::string_view::npos || name.ends_with(".so");
  const std::shared_ptr<Backend> backend = is_path ? by_path(name) : by_name(name);
  backend->load();
  need_available(*backend);
  const uint64_t count = backend->info().device_count;
  if (index >= count) {
    fail(SW_UNAVAILABLE, "backend \"", backend->name(), ":", index, "\" is unavailable: it has ",
         counted(count, "device"), ", counted from 0");
  }
  return options.empty() ? open_shared(backend, index) : Ref<Device>::make(backend, index, options);
}

std::vector<Ref<Device>> sw_context::default_devices() {
  std::vector<Ref<Device>> devices;
  const std::string_view setting = text_or_empty(std::getenv("SAMEWISE_BACKENDS"));
  for (const auto entry : std::views::split(setting, ',')) {
    try {
      devices.push_back(open({entry.begin(), entry.end()}, {}));
    } catch (const Error& error) {
      fail(error.status(), "SAMEWISE_BACKENDS: ", error.what());
    }
  }
  if (!devices.empty()) return devices;
  const std::lock_guard lock(mutex_);
  for (const auto& backend : load_all()) {
    if (backend->info().reason != nullptr || backend->info().priority <= 0) continue;
    try {
      devices.push_back(open_shared(backend, 0));
    } catch (const Error& error) {
      // A card that is full is no reason not to use the others.
      const bool is_full = error.status() == SW_OUT_OF_MEMORY && backend->table().memory != nullptr;
      if (error.status() != SW_UNAVAILABLE && !is_full) throw;
      host_table().log(SW_LOG_WARNING, error.what());
    }
  }
  if (devices.empty()) {
    fail(SW_UNAVAILABLE, "no backend is available; the plugins belong in ", folders_.back());
  }
  return devices;
}
