// samewise backends
#include <nlohmann/json.hpp>

#include "conformance/subjects/runners/runner.hpp"
#include "conformance/subjects/workers/listing.hpp"
#include "report_paths.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

// One that is named is really started, which also checks its options.
conformance::RunnerListing started_runner(const std::string& entry, double seconds) {
  try {
    const auto runner = conformance::open_runner(
        Context(), entry, {.allow = SW_ALLOW_BF16, .timeout_seconds = seconds});
    const conformance::SubjectInfo& info = runner->info();
    return {info.name, conformance::is_optimiser(*runner) ? "optimiser" : "runner", info.version};
  } catch (const Error& error) {
    print_error(error.message());
    return {entry, "runner", "", "unavailable"};
  }
}

std::vector<conformance::RunnerListing> runners_to_list(const Options& options, double seconds) {
  std::vector<conformance::RunnerListing> runners;
  for (const std::string& entry : options.backends) {
    if (conformance::names_runner(entry)) runners.push_back(started_runner(entry, seconds));
  }
  try {
    if (options.backends.empty()) {
      runners = conformance::list_runners(
          {.timeout_seconds = std::max(seconds, conformance::usual_load_seconds)});
    }
  } catch (const Error& error) {
    runners.push_back({"(all)", "runner", "", std::string(error.message())});
  }
  return runners;
}

}  // namespace

int backends_command(const Options& options) {
  const double seconds = options.timeout.value_or(conformance::usual_load_seconds);
  const bool are_named = !options.backends.empty();
  std::vector<conformance::PluginListing> listings;
  if (!are_named) listings = conformance::list_plugins(seconds);
  for (const std::string& name : options.backends) {
    if (!conformance::names_runner(name))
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
  Json runners = Json::array();
  std::vector<Row> runner_rows = {{"RUNNER", "VERSION", "KIND"}};
  for (const conformance::RunnerListing& runner : runners_to_list(options, seconds)) {
    const bool is_available = runner.reason.empty();
    runner_rows.push_back({runner.name, runner.version.empty() ? "-" : runner.version,
                           runner.kind + (is_available ? "" : "; " + runner.reason)});
    runners.push_back({{"name", runner.name},
                       {"kind", runner.kind},
                       {"available", is_available},
                       {"reason", is_available ? Json() : Json(runner.reason)},
                       {"version", runner.version}});
    if (!is_available && are_named) status = exit_bad_input;
  }
  if (!options.json.empty()) write_json(options.json, {{"backends", list}, {"runners", runners}});
  if (!list.empty()) print_table(rows);
  if (!list.empty() && !runners.empty()) print_line();
  if (!runners.empty()) print_table(runner_rows);
  return status;
}

}  // namespace samewise::cli
