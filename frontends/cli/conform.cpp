// samewise conform
#include <samewise/onnx/files.hpp>

#include "commands.hpp"
#include "conformance/reports/json.hpp"
#include "conformance/reports/terminal.hpp"
#include "conformance/suite.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

using conformance::Level;

// Every available plugin that is used without being named, apart from the judge's own.
std::vector<std::string> default_subjects(const Context& context) {
  std::vector<std::string> names;
  for (const sw_backend_info* backend : context.backends()) {
    const std::string name = backend->name;
    if (backend->priority <= 0 || name == "reference") continue;
    if (backend->reason == nullptr) {
      names.push_back(name);
    } else {
      print_note(name + " is not judged, since it is unavailable: " + backend->reason);
    }
  }
  if (names.empty()) {
    throw Error(SW_UNAVAILABLE,
                "no backend but the reference is available, so there is nothing to "
                "compare; `samewise backends` lists them");
  }
  return names;
}

std::vector<std::unique_ptr<conformance::Subject>> open_subjects(const Context& context,
                                                                 const Options& options) {
  std::vector<std::unique_ptr<conformance::Subject>> subjects;
  for (const std::string& name :
       options.backends.empty() ? default_subjects(context) : options.backends) {
    auto subject =
        conformance::open_subject(context, name, {options.threads, options.allow, options.timeout});
    for (const auto& other : subjects) {
      if (other->info().name != subject->info().name) continue;
      throw Error(SW_INVALID_ARGUMENT, "two entries of --backends are both called \"" +
                                           other->info().name + "\"; judge them in separate runs");
    }
    subjects.push_back(std::move(subject));
  }
  return subjects;
}

}  // namespace

int conform_command(const Options& options) {
  const Level level = options.level == "quick"  ? Level::quick
                      : options.level == "full" ? Level::full
                                                : Level::exhaustive;
  const conformance::Recipes recipes =
      conformance::select_recipes({level, options.ops, options.case_id});
  if (options.list) {
    for (const conformance::Recipe& recipe : recipes) print_line(recipe.id);
    return exit_success;
  }

  const Context context;
  const auto subjects = open_subjects(context, options);
  const conformance::Judge judge(context, options.allow, options.threads);
  conformance::Report report{
      .level = level, .seed = options.seed, .allow = options.allow, .strict = options.strict};
  ProgressBar bar("conform");
  conformance::run_suite(judge, subjects, recipes, report, bar.callback());
  bar.clear();

  for (const std::string& line : conformance::terminal_report(report)) print_line(printable(line));
  if (!options.json.empty()) onnx::write_file(options.json, conformance::json_report(report));
  const int status = report.exit_status();
  if (status == exit_bad_input) {
    print_error("nothing was compared for " + joined(report.idle_subjects()) +
                ": every case was declined");
  }
  return status;
}

}  // namespace samewise::cli
