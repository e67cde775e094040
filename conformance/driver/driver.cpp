#include "conformance/driver/driver.hpp"

#include <fmt/format.h>

#include "conformance/conversion/conversion.hpp"
#include "conformance/conversion/framework/blame.hpp"
#include "conformance/conversion/framework/sources.hpp"
#include "conformance/conversion/repair/repair.hpp"
#include "conformance/driver/interruption.hpp"
#include "conformance/driver/lanes.hpp"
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

// Two builds of a plugin give one name, and so does a runner in two Pythons.
void give_distinct_name(Subject& subject, const std::string& entry, const Subjects& others) {
  const auto namesake = [&] {
    return std::ranges::find(others, subject.info().name,
                             [](const auto& other) { return other->info().name; });
  };
  const SubjectInfo& info = subject.info();
  if (namesake() == others.end()) return;
  if (std::ranges::count(others, entry, [](const auto& s) { return s->info().argument; }) != 0) {
    throw Error(SW_INVALID_ARGUMENT, "the backends have \"" + entry + "\" twice");
  }
  if (info.is_runner && !info.version.empty() && (*namesake())->info().version != info.version) {
    subject.rename(info.name + "@" + info.version);
  }
  if (namesake() != others.end()) subject.rename(entry);
  if (namesake() != others.end()) subject.rename(fmt::format("{} #{}", entry, others.size() + 1));
}

// One of our ops on special data, or in each type, is the same model to an optimiser every time.
bool may_be_rewritten(const Recipe& recipe) {
  return recipe.op == 0 || recipe.for_runners_only || recipe.id.ends_with("/constants") ||
         (recipe.dtype == SW_F32 && recipe.id.ends_with("/random"));
}

// A hang that was cut short might end within the usual time.
void add_timeout_to_repros(Report& report, double seconds) {
  for (Finding& finding : report.findings) {
    if (finding.verdict != Verdict::hang || finding.repro_command.empty()) continue;
    if (seconds != SubjectOptions().timeout_seconds) {
      finding.repro_command += fmt::format(" --timeout {}", seconds);
    }
  }
}

// Opens the subjects, lets `run` fill in the report, and applies the baseline and writes the
// repros.
Report run_request(const Context& context, const Request& request, Report report,
                   const std::function<void(const Judge&, Subjects&, Report&)>& run) {
  report.seed = request.seed;
  report.allow = request.options.allow;
  report.strict = request.strict;
  // These come first, so that a bad path does not cost a whole run.
  std::optional<Baseline> baseline;
  if (!request.baseline.empty()) baseline.emplace(request.baseline);
  if (!request.repro.empty()) make_folder(request.repro);
  Subjects subjects;
  try {
    const InterruptionWatch watch(request.is_interrupted);
    if (!request.backends.empty() || !report.conversion) {
      subjects = open_subjects(context, request, &report.notes);
    }
    run(Judge(context, request.options.allow, request.options.threads), subjects, report);
    stop_if_interrupted();
  } catch (const Interrupted&) {
    report.interrupted = true;
    report.notes.emplace_back(note::interrupted);
  }
  if (request.backends.empty()) report.drop_idle_subjects();
  if (baseline) baseline->apply(report);
  if (!request.repro.empty()) write_repros(report, subjects, request.repro);
  add_timeout_to_repros(report, request.options.timeout_seconds);
  return report;
}

}  // namespace

Subjects open_subjects(const Context& context, const Request& request,
                       std::vector<std::string>* out_notes) {
  Subjects subjects;
  for (const std::string& name :
       request.backends.empty() ? default_subjects(request, out_notes) : request.backends) {
    auto subject = !request.backends.empty() && names_runner(name)
                       ? open_runner(context, name, request.options)
                       : open_plugin_worker(name, request.options);
    give_distinct_name(*subject, name, subjects);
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
  Report report{.level = selection.level,
                .shard = shard,
                .selection = digest_of(recipes),
                .ops = selection.ops,
                .case_id = selection.case_id};
  if (report.shard) {
    report.shard->has_default_subjects = request.backends.empty();
    recipes = shard_of(std::move(recipes), *report.shard);
  }
  const bool is_chosen = !selection.ops.empty() || !selection.case_id.empty();
  const auto run = [&](const Judge& judge, Subjects& subjects, Recipes own, Report& filled,
                       const Progress& progress) {
    const auto given_fewer = std::ranges::stable_partition(
        subjects, [&](const auto& subject) { return is_chosen || !is_optimiser(*subject); });
    if (given_fewer.size() < subjects.size()) {
      run_suite(judge, {subjects.begin(), given_fewer.begin()}, own, filled, progress);
    }
    if (given_fewer.empty()) return;
    std::erase_if(own, std::not_fn(may_be_rewritten));
    run_suite(judge, given_fewer, own, filled, progress);
  };
  return run_request(context, request, std::move(report),
                     [&](const Judge& judge, Subjects& subjects, Report& filled) {
                       run_in_lanes(context, request, judge, subjects, recipes, filled, run);
                     });
}

Report diff(const Context& context, const Request& request, const onnx::Model& model,
            const std::vector<Sample>& samples, const DiffOptions& options) {
  return run_request(context, request, {.command = "diff", .model = model.label()},
                     [&](const Judge& judge, const Subjects& subjects, Report& report) {
                       run_diff(judge, subjects, model, samples, options, report, request.progress);
                       add_sources(report, model);
                     });
}

Report diff(const Context& context, const Request& request, const onnx::Model& original,
            const onnx::Model& converted, const std::vector<Sample>& samples,
            const DiffOptions& options) {
  if (!options.fix.empty()) {
    keep_repros_off(options.fix, request.repro);
    conversion::check_repair_path(options.fix, original, converted);
  }
  const auto run = [&](const Judge& judge, const Subjects& subjects, Report& report) {
    const conversion::Engine engine(context, request.options.threads);
    const conversion::JudgedConversion judged = judge_conversion(
        engine, judge, original, converted, samples, options, report, request.progress);
    conversion::judge_backends(judge, subjects, judged, samples, options, report, request.progress);
    add_sources(report, converted, &original);
  };
  return run_request(
      context, request,
      {.command = "diff", .model = original.label(), .conversion = Conversion{converted.label()}},
      run);
}

Report diff(const Context& context, const Request& request,
            const conversion::SourceProgram& original, const std::optional<onnx::Model>& converted,
            const DiffOptions& options) {
  if (!options.fix.empty()) keep_repros_off(options.fix, request.repro);
  const auto run = [&](const Judge& judge, const Subjects& subjects, Report& report) {
    const conversion::Engine engine(context, request.options.threads);
    const conversion::Exports exports(engine, original, converted, options.tolerance);
    const onnx::Model& first = exports.original();
    const onnx::Model& judged = exports.converted();
    const std::vector<Sample>& samples = exports.samples();
    if (!options.fix.empty()) conversion::check_repair_path(options.fix, first, judged);
    const conversion::JudgedConversion outcome =
        judge_conversion(engine, judge, first, judged, samples, options, report, request.progress);
    blame_framework(exports, report);
    conversion::judge_backends(judge, subjects, outcome, samples, options, report,
                               request.progress);
    add_sources(report, judged, &*samples[outcome.analysed].own_export);
  };
  const Conversion named{converted ? converted->label() : "its export"};
  return run_request(context, request,
                     {.command = "diff", .model = original.label, .conversion = named}, run);
}

}  // namespace samewise::conformance
