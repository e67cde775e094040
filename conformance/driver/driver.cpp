#include "conformance/driver/driver.hpp"

#include "conformance/driver/interruption.hpp"
#include "conformance/driver/shards.hpp"
#include "conformance/reports/baseline.hpp"
#include "conformance/reports/repro.hpp"
#include "conformance/subjects/workers/listing.hpp"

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
    const std::string note =
        backend.name + " is not judged, since it is unavailable: " + backend.reason;
    if (request.note) request.note(note);
    // A missing driver is a fact about this machine, but a crash is one about the plugin.
    if (backend.has_died && out_notes != nullptr) out_notes->push_back(note + ".");
  }
  if (names.empty()) {
    throw Error(SW_UNAVAILABLE,
                "no backend but the reference is available, so there is nothing to "
                "compare; `samewise backends` lists them");
  }
  return names;
}

// The second of two subjects that give one name, such as two builds of a plugin.
class Renamed final : public Subject {
 public:
  Renamed(std::unique_ptr<Subject> subject, const std::string& name)
      : subject_(std::move(subject)), info_(subject_->info()) {
    info_.name = name;
  }

  const SubjectInfo& info() const override { return info_; }
  Outcome run(const Case& c) override { return subject_->run(c); }
  bool leaves_open(const Case& c, const Expectation& expectation, const Outcome& outcome,
                   const Cause& cause) const override {
    return subject_->leaves_open(c, expectation, outcome, cause);
  }

 private:
  std::unique_ptr<Subject> subject_;
  SubjectInfo info_;
};

using Trial = std::function<void(const Judge&, const Subjects&, Report&)>;

Report judged(const Context& context, const Request& request, Report report, const Trial& trial) {
  report.seed = request.seed;
  report.allow = request.options.allow;
  report.strict = request.strict;
  // These come first, so that a slip does not cost a whole run.
  std::optional<Baseline> baseline;
  if (!request.baseline.empty()) baseline.emplace(request.baseline);
  if (!request.repro.empty()) make_folder(request.repro);
  try {
    const InterruptionWatch watch(request.is_interrupted);
    const Subjects subjects = open_subjects(context, request, &report.notes);
    trial(Judge(context, request.options.allow, request.options.threads), subjects, report);
    stop_if_interrupted();
  } catch (const Interrupted&) {
    report.interrupted = true;
    report.notes.emplace_back("The run was interrupted: these are only the results so far.");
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
    auto subject = open_subject(context, name, request.options);
    const auto is_taken = [&] {
      return std::ranges::any_of(
          subjects, [&](const auto& other) { return other->info().name == subject->info().name; });
    };
    if (is_taken()) subject = std::make_unique<Renamed>(std::move(subject), name);
    if (is_taken()) throw Error(SW_INVALID_ARGUMENT, "the backends have \"" + name + "\" twice");
    subjects.push_back(std::move(subject));
  }
  return subjects;
}

Report conform(const Context& context, const Request& request, const Selection& selection,
               const std::optional<Shard>& shard) {
  Recipes recipes = select_recipes(selection);
  Report begun{.level = selection.level, .shard = shard, .selection = digest_of(recipes)};
  if (begun.shard) {
    begun.shard->has_default_subjects = request.backends.empty();
    recipes = shard_of(std::move(recipes), *begun.shard);
  }
  return judged(context, request, std::move(begun),
                [&](const Judge& judge, const Subjects& subjects, Report& report) {
                  run_suite(judge, subjects, recipes, report, request.progress);
                });
}

Report diff(const Context& context, const Request& request, const onnx::Model& model,
            const Tensors& inputs, const DiffOptions& options) {
  if (model.is_file()) keep_repros_off(model.label(), request.repro);
  return judged(context, request, {.command = "diff", .model = model.label()},
                [&](const Judge& judge, const Subjects& subjects, Report& report) {
                  run_diff(judge, subjects, model, inputs, options, report, request.progress);
                });
}

}  // namespace samewise::conformance
