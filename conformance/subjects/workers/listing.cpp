#include "conformance/subjects/workers/listing.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "conformance/subjects/workers/worker.hpp"

namespace samewise::conformance {
namespace {

// Core's own list loads every plugin, so its search is repeated here. A test compares the two.
std::vector<std::filesystem::path> plugin_folders() {
  std::vector<std::filesystem::path> folders;
  const char* setting = std::getenv("SAMEWISE_PLUGIN_PATH");
  for (std::string_view rest = setting != nullptr ? setting : ""; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
    if (folder.starts_with('/')) folders.emplace_back(folder);
  }
  folders.push_back(std::filesystem::absolute(worker_file("")));
  return folders;
}

std::string name_of_plugin_file(const std::filesystem::path& file) {
  std::string name = file.stem();
  for (const std::string_view prefix : {"lib", "samewise_"}) {
    if (name.starts_with(prefix) && name != prefix) name.erase(0, prefix.size());
  }
  return name;
}

}  // namespace

std::vector<PluginListing> plugin_files() {
  namespace fs = std::filesystem;
  std::vector<PluginListing> found;
  for (const fs::path& folder : plugin_folders()) {
    std::vector<fs::path> files;
    std::error_code error;
    for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
      if (it->path().extension() == ".so") files.push_back(it->path());
    }
    std::ranges::sort(files);
    for (const fs::path& file : files) {
      PluginListing listing{.name = name_of_plugin_file(file), .path = file};
      const auto first = std::ranges::find(found, listing.name, &PluginListing::name);
      if (first != found.end()) {
        if (fs::equivalent(file, first->path, error)) continue;
        listing.reason =
            fmt::format("{} is hidden by {}, which has the same name; rename or remove one",
                        listing.path, first->path);
      }
      found.push_back(std::move(listing));
    }
  }
  return found;
}

PluginListing list_plugin(const std::string& backend, double seconds) {
  PluginListing listing{.name = backend};
  try {
    Worker worker(backend, {worker_file("samewise-worker"), backend}, seconds, {}, 0);
    const SubjectInfo& info = worker.info();
    Message& rest = worker.greeting();
    listing = {.name = info.name, .version = info.version, .path = rest.take_text()};
    listing.priority = rest.take_int();
    listing.reason = rest.take_text();
    while (!rest.at_end()) listing.devices.push_back(rest.take_text());
  } catch (const Error& error) {
    listing.reason = error.message();
    listing.has_died = true;
  }
  const std::string preamble = fmt::format("backend \"{}\" is unavailable: ", backend);
  if (listing.reason.starts_with(preamble)) listing.reason.erase(0, preamble.size());
  return listing;
}

std::vector<PluginListing> list_plugins(double seconds) {
  std::vector<PluginListing> listings = plugin_files();
  for (PluginListing& listing : listings) {
    if (!listing.reason.empty()) continue;
    const std::string path = listing.path;
    listing = list_plugin(listing.name, seconds);
    listing.path = path;
  }
  std::ranges::stable_sort(listings, std::greater(), [](const PluginListing& listing) {
    return std::pair(listing.reason.empty(), listing.priority);
  });
  return listings;
}

}  // namespace samewise::conformance
