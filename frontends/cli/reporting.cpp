#include "reporting.hpp"

#include <samewise/onnx/files.hpp>

#include "conformance/reports/writers.hpp"
#include "signals.hpp"

namespace samewise::cli {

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
  for (const std::string& line : conformance::terminal_report(report)) print_line(printable(line));
  std::ranges::for_each(failures, print_error);
  if (report.interrupted) {
    finish_output();
    die_of_interruption();
  }
  if (!failures.empty()) return exit_bad_input;
  const int status = report.exit_status();
  if (status != exit_bad_input) return status;
  const std::vector<std::string> idle = report.idle_subjects();
  print_error(idle.empty() && !report.comparisons.empty()
                  ? "the outputs of the whole model could not be compared"
                  : "nothing was compared for " + printable(joined(idle)) +
                        ": every case was declined");
  return status;
}

}  // namespace samewise::cli
