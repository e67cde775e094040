// samewise backends
#include <nlohmann/json.hpp>

#include "conformance/subjects/workers/listing.hpp"
#include "report_paths.hpp"
#include "terminal.hpp"

namespace samewise::cli {

int backends_command(const Options& options) {
  const double seconds = options.timeout.value_or(conformance::usual_load_seconds);
  const bool are_named = !options.backends.empty();
  std::vector<conformance::PluginListing> listings;
  if (!are_named) listings = conformance::list_plugins(seconds);
  for (const std::string& name : options.backends) {
    listings.push_back(conformance::list_plugin(name, seconds));
  }
  int status = exit_success;
  Json list = Json::array();
  std::vector<Row> rows = {{"BACKEND", "VERSION", "DEVICES"}};
  for (const conformance::PluginListing& backend : listings) {
    const std::string state =
        !backend.reason.empty()
            ? (are_named ? "unavailable" : "unavailable: " + backend.reason)
            : joined(backend.devices) + (backend.is_default() ? "" : " (used only when named)");
    rows.push_back({backend.name, backend.version.empty() ? "-" : backend.version, state});
    list.push_back({{"name", backend.name},
                    {"available", backend.reason.empty()},
                    {"reason", backend.reason.empty() ? Json() : Json(backend.reason)},
                    {"version", backend.version},
                    {"path", backend.path},
                    {"devices", backend.devices},
                    {"default", backend.is_default()}});
    if (!backend.reason.empty() && are_named) {
      const std::string start = "backend \"" + backend.name + "\" is unavailable: ";
      print_error((backend.reason.starts_with("backend \"") ? "" : start) + backend.reason);
      status = exit_bad_input;
    }
  }
  if (!options.json.empty()) write_json(options.json, {{"backends", list}});
  print_table(rows);
  return status;
}

}  // namespace samewise::cli
