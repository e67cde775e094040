// samewise backends
#include <samewise/cpp/context.hpp>

#include "commands.hpp"
#include "json_files.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

BackendListing listing_of(const sw_backend_info& info) {
  return {.name = info.name,
          .version = info.version,
          .path = info.path,
          .reason = info.reason != nullptr ? info.reason : "",
          .is_default = info.reason == nullptr && info.priority > 0};
}

BackendListing list_found(const Context& context, const sw_backend_info& info) {
  BackendListing listing = listing_of(info);
  try {
    for (uint64_t i = 0; i < info.device_count && info.reason == nullptr; ++i) {
      listing.devices.emplace_back(
          context.open(listing.name + ":" + std::to_string(i)).info().description);
    }
  } catch (const Error& error) {
    listing.reason = error.message();
  }
  return listing;
}

BackendListing list_named(const Context& context, const std::string& name) {
  try {
    const Device device = context.open(name);
    BackendListing listing = listing_of(*device.info().backend);
    listing.devices = {device.info().description};
    return listing;
  } catch (const Error& error) {
    return {.name = name, .reason = std::string(error.message())};
  }
}

}  // namespace

int backends_command(const Options& options) {
  const Context context;
  std::vector<BackendListing> listings;
  for (const std::string& name : options.backends) listings.push_back(list_named(context, name));
  if (options.backends.empty()) {
    for (const sw_backend_info* info : context.backends()) {
      listings.push_back(list_found(context, *info));
    }
  }
  int status = exit_success;
  std::vector<Row> rows = {{"BACKEND", "VERSION", "DEVICES"}};
  for (const BackendListing& backend : listings) {
    const std::string state =
        !backend.reason.empty()
            ? (options.backends.empty() ? "unavailable: " + backend.reason : "unavailable")
            : joined(backend.devices) + (backend.is_default ? "" : " (used only when named)");
    rows.push_back({backend.name, backend.version.empty() ? "-" : backend.version, state});
    if (!backend.reason.empty() && !options.backends.empty()) {
      print_error(backend.reason);
      status = exit_bad_input;
    }
  }
  print_table(rows);
  if (!options.json.empty()) write_json(options.json, listings);
  return status;
}

}  // namespace samewise::cli
