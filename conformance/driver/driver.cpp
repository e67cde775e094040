#include "conformance/driver/driver.hpp"

#include <fmt/format.h>

#include "conformance/driver/interruption.hpp"
#include "conformance/driver/shards.hpp"
#include "conformance/reports/baseline.hpp"
#include "conformance/reports/repro.hpp"
#include "conformance/reports/sentences.hpp"
#include "conformance/subjects/runners/runner.hpp"
#include "conformance/subjects/workers/listing.hpp"
#include "conformance/subjects/workers/worker.hpp"

namespace samewise::conformance {
namespace {

// Every available plugin that is used without being named, apart from the judge's own.
std::vector<std::string> default_subjects(const Request& request,
                                          std::vector<std::string>* out_notes) {
  std::vector<std::string> names;
  for (const PluginListing& backend :
       list_plugins(std::max(request.options.timeout_seconds, usual_load_seconds))) {
    if (backend.is_default() && backend.name != "reference") names.push_back(backend.name);
    if (backend.reason.empty()) continue;
    const std::string text = fmt::format(note::unavailable, backend.name, backend.reason);
    if (request.note) request.note(text);
    // A missing driver is a fact about this machine, but a crash is one about the plugin.
    if (backend.has_died && out_notes != nullptr) out_notes->push_back(text + ".");
  }
  if (names.empty()) {
    throw Error(SW_UNAVAILABLE,
                "no backend but the reference is available, so there is nothing to "
                "compare; `samewise backends` lists them");
  }
  return names;
}

// Opens the subjects, lets `run` fill in the report, and applies the baseline and writes the
// repros.
Report run_request(const Context& context, const Request& request, Report report,
                   const std::function<void(const Judge&, const Subjects&, Report&)>& run) {
  report.seed = request.seed;
  report.allow = request.options.allow;
  report.strict = request.strict;
  // These come first, so that a bad path does not cost a whole run.
  std::optional<Baseline> baseline;
  if (!request.baseline.empty()) baseline.emplace(request.baseline);
  if (!request.repro.empty()) make_folder(request.repro);
  try {
    const InterruptionWatch watch(request.is_interrupted);
    const Subjects subjects = open_subjects(context, request, &report.notes);
    run(Judge(context, request.options.allow, request.options.threads), subjects, report);
    stop_if_interrupted();
  } catch (const Interrupted&) {
    report.interrupted = true;
    report.notes.emplace_back(note::interrupted);
  }
  if (request.backends.empty()) report.drop_idle_subjects();
  if (baseline) baseline->apply(report);
  if (!request.repro.empty()) write_repros(report, request.repro);
  return report;
}

}  // namespace

Subjects open_subjects(const Context& context, const Request& request,
                       std::vector<std::string>* out_notes) {
  Subjects subjects;
  for (const std::string& name :
       request.backends.empty() ? default_subjects(request, out_notes) : request.backends) {
    auto subject = names_runner(name) ? open_runner(context, name, request.options)
                                      : open_plugin_worker(name, request.options);
    const auto is_taken = [&] {
      return std::ranges::any_of(
          subjects, [&](const auto& other) { return other->info().name == subject->info().name; });
    };
    // Two builds of a plugin give one name.
    if (is_taken()) subject->rename(name);
    if (is_taken()) throw Error(SW_INVALID_ARGUMENT, "the backends have \"" + name + "\" twice");
    subjects.push_back(std::move(subject));
  }
  return subjects;
}

Recipes recipes_for(const std::vector<std::string>& backends, Selection selection) {
  selection.has_runner = std::ranges::any_of(backends, names_runner);
  return select_recipes(selection);
}

Report conform(const Context& context, const Request& request, const Selection& selection,
               const std::optional<Shard>& shard) {
  Recipes recipes = recipes_for(request.backends, selection);
  Report report{.level = selection.level, .shard = shard, .selection = digest_of(recipes)};
  if (report.shard) {
    report.shard->has_default_subjects = request.backends.empty();
    recipes = shard_of(std::move(recipes), *report.shard);
  }
  return run_request(context, request, std::move(report),
                     [&](const Judge& judge, const Subjects& subjects, Report& filled) {
                       run_suite(judge, subjects, recipes, filled, request.progress);
                     });
}

Report diff(const Context& context, const Request& request, const onnx::Model& model,
            const Tensors& inputs, const DiffOptions& options) {
  if (model.is_file()) keep_repros_off(model.label(), request.repro);
  return run_request(context, request, {.command = "diff", .model = model.label()},
                     [&](const Judge& judge, const Subjects& subjects, Report& report) {
                       run_diff(judge, subjects, model, inputs, options, report, request.progress);
                     });
}

}  // namespace samewise::conformance
