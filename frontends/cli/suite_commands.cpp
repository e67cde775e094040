// samewise conform, diff, merge and findings: the commands that give or read a report.
#include <sys/ioctl.h>
#include <unistd.h>

#include <samewise/onnx/files.hpp>

#include "commands.hpp"
#include "conformance/driver/driver.hpp"
#include "conformance/driver/samples.hpp"
#include "conformance/driver/shards.hpp"
#include "conformance/reports/conversion_text.hpp"
#include "conformance/reports/json_reader.hpp"
#include "conformance/reports/writers.hpp"
#include "conformance/subjects/runners/runner_name.hpp"
#include "input_files.hpp"
#include "report_paths.hpp"
#include "signals.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

// From now on SIGINT and SIGTERM interrupt the request's work, instead of ending the process.
conformance::Request start_request(const Options& options, ProgressBar& bar) {
  catch_interruptions();
  return {.backends = options.backends,
          .options = {options.threads, options.allow,
                      options.timeout.value_or(conformance::SubjectOptions().timeout_seconds)},
          .seed = options.seed,
          .strict = options.strict,
          .baseline = options.baseline,
          .repro = options.repro,
          .progress = bar.callback(),
          .note = print_note,
          .is_interrupted = was_interrupted};
}

conformance::TextScreen screen_of_stdout() {
  constexpr size_t narrowest = 20;
  conformance::TextScreen screen;
  winsize size{};
  screen.is_terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
  if (size.ws_col > 0) screen.columns = std::clamp<size_t>(size.ws_col, narrowest, screen.columns);
  return screen;
}

// Gives the exit status. If a signal interrupted the work, it ends the process instead.
int write_reports(const conformance::Report& report, const Options& options) {
  // The files come first, since a reader such as `head` may end this process. One that fails costs
  // neither the others nor the terminal's report.
  std::vector<std::string> failures;
  const auto write = [&](const std::string& path,
                         std::string (*format)(const conformance::Report&)) {
    try {
      if (!path.empty()) onnx::write_file(path, format(report));
    } catch (const Error& error) {
      failures.emplace_back(error.message());
    }
  };
  write(options.json, conformance::json_report);
  write(options.junit, conformance::junit_report);
  write(options.html, conformance::html_report);
  for (const std::string& line :
       options.all ? full_report(report) : terminal_report(report, screen_of_stdout())) {
    print_line(printable(line));
  }
  std::ranges::for_each(failures, print_error);
  if (report.interrupted) {
    finish_output();
    die_of_interruption();
  }
  if (!failures.empty()) return exit_bad_input;
  const int status = report.exit_status();
  if (status != exit_bad_input) return status;
  if (const conformance::Repair* repair = conformance::failed_repair(report)) {
    print_error(printable(conformance::repair_text(*repair)));
    return status;
  }
  const std::vector<std::string> idle = report.idle_subjects();
  print_error(idle.empty() && !report.comparisons.empty()
                  ? "the outputs of the whole model could not be compared"
                  : "nothing was compared for " + printable(joined(idle)) +
                        ": every case was declined");
  return status;
}

// A variant of ONNX text has to be built to show that it is a case.
int list_cases(const conformance::Recipes& recipes) {
  int status = exit_success;
  for (const conformance::Recipe& recipe : recipes) {
    try {
      if (conformance::group_of(recipe.id) != conformance::family_of(recipe.id)) recipe.build(0);
      print_line(recipe.id);
    } catch (const conformance::InvalidCase& invalid) {
      if (invalid.is_mistake) {
        print_error(invalid.message());
        status = exit_bad_input;
      } else if (std::getenv("SAMEWISE_CASES") != nullptr) {
        print_note("left out: " + std::string(invalid.message()));
      }
    }
  }
  return status;
}

std::optional<onnx::Model> load_converted(const Options& options) {
  if (options.converted.empty()) return std::nullopt;
  try {
    onnx::Model converted = onnx::Model::load(options.converted);
    protect_weights(options, converted);
    return converted;
  } catch (const Error& error) {
    // As after `--input *.npz`.
    if (options.inputs.empty() || !is_named_as_tensor_file(options.converted)) throw;
    throw Error(error.status(), std::string(error.message()) +
                                    "\nEach file of inputs needs an --input of its own.");
  }
}

}  // namespace

int conform_command(const Options& options) {
  const conformance::Selection selection{conformance::level_named(options.level), options.ops,
                                         options.case_id};
  std::optional<conformance::Shard> shard;
  if (!options.shard.empty()) shard = conformance::shard_named(options.shard);
  if (options.list) {
    conformance::Recipes recipes =
        shard_of(recipes_for(options.backends, selection), shard.value_or(conformance::Shard()));
    if (!options.backends.empty() &&
        std::ranges::all_of(options.backends, conformance::names_runner)) {
      std::erase_if(recipes, [](const auto& recipe) { return recipe.for_plugins_only; });
    }
    return list_cases(recipes);
  }

  ProgressBar bar("conform");
  const auto report = conform(Context(), start_request(options, bar), selection, shard);
  bar.clear();
  return write_reports(report, options);
}

int diff_command(const Options& options) {
  const onnx::Model file = onnx::Model::load(options.model);
  const std::optional<onnx::Model> converted = load_converted(options);
  auto [model, given] = read_inputs(file, options, true);
  if (converted && model.inputs().size() > file.inputs().size()) {
    throw Error(SW_INVALID_ARGUMENT, "\"" + model.inputs().back().name +
                                         "\" is a weight, and two models are compared with the "
                                         "weights that their files have");
  }
  const std::vector<conformance::Sample> samples =
      complete_samples(model, converted ? &*converted : nullptr, std::move(given),
                       {options.dims, options.seed, options.samples});
  ProgressBar bar(samples.size() > 1 ? "diff of " + counted(samples.size(), "sample") : "diff");
  const conformance::Request request = start_request(options, bar);
  const conformance::DiffOptions chosen{options.tolerance, options.include_data, options.fix};
  const auto report = converted ? diff(Context(), request, model, *converted, samples, chosen)
                                : diff(Context(), request, model, samples, chosen);
  bar.clear();
  return write_reports(report, options);
}

int findings_command(const Options& options) {
  std::vector<conformance::Report> reports;
  for (const std::string& path : options.reports) {
    const conformance::Report& report = reports.emplace_back(conformance::read_report(path));
    const char* problem = report.command != "conform" ? "is a report of diff, not of conform"
                          : report.interrupted ? "is of a run that was interrupted; run it again"
                          : report.shard && report.shard->count > 1
                              ? "is one shard; `samewise merge` joins them"
                              : nullptr;
    if (problem != nullptr) throw Error(SW_INVALID_ARGUMENT, printable(path) + " " + problem);
  }
  print_line(findings_markdown(reports));
  return exit_success;
}

int merge_command(const Options& options) {
  std::vector<conformance::LabelledReport> parts;
  parts.reserve(options.reports.size());
  for (const std::string& path : options.reports) {
    parts.push_back({path, conformance::read_report(path)});
  }
  return write_reports(merge(std::move(parts), options.strict, options.baseline), options);
}

}  // namespace samewise::cli
