#include "judging.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <samewise/onnx/files.hpp>
#include <set>

#include "conformance/reports/html.hpp"
#include "conformance/reports/json.hpp"
#include "conformance/reports/junit.hpp"
#include "conformance/reports/terminal.hpp"

namespace samewise::cli {
namespace {

std::atomic<int> caught_signal = 0;
std::atomic<std::time_t> caught_at = 0;

void die_of(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// One that comes again later means "now". At once it does not: `timeout` sends each twice.
void catch_signal(int signal) {
  const std::time_t now = std::time(nullptr);
  if (caught_signal == 0) {
    caught_at = now;
    caught_signal = signal;
  } else if (now - caught_at >= 2) {
    die_of(signal);
  }
}

void need_writable_folder(const std::string& file) {
  if (std::error_code ignored; std::filesystem::is_directory(file, ignored)) {
    throw Error(SW_IO_ERROR, "cannot write " + file + ": it is a folder");
  }
  const size_t slash = file.rfind('/');
  const std::string folder = slash == std::string::npos ? "." : file.substr(0, slash + 1);
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    throw Error(SW_IO_ERROR, "cannot write " + file + ": " + std::strerror(errno));
  }
}

}  // namespace

void check_report_paths(const Options& options) {
  std::set<std::string> files;
  for (const std::string& file : {options.json, options.junit, options.html}) {
    if (file.empty()) continue;
    need_writable_folder(file);
    if (!files.insert(file).second)
      throw Error(SW_INVALID_ARGUMENT, "two reports would go to " + file);
  }
}

conformance::Request begin_judging(const Options& options, ProgressBar& bar) {
  for (const int signal : {SIGINT, SIGTERM}) {
    if (std::signal(signal, catch_signal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  return {.backends = options.backends,
          .options = {options.threads, options.allow, options.timeout},
          .seed = options.seed,
          .strict = options.strict,
          .baseline = options.baseline,
          .repro = options.repro,
          .progress = bar.callback(),
          .note = print_note,
          .is_interrupted = [] { return caught_signal != 0; }};
}

int deliver(const conformance::Report& report, const Options& options) {
  for (const std::string& line : conformance::terminal_report(report)) print_line(printable(line));
  if (!options.json.empty()) onnx::write_file(options.json, conformance::json_report(report));
  if (!options.junit.empty()) onnx::write_file(options.junit, conformance::junit_report(report));
  if (!options.html.empty()) onnx::write_file(options.html, conformance::html_report(report));
  if (report.interrupted) {
    finish_output();
    die_of(caught_signal);
  }
  const int status = report.exit_status();
  if (status == exit_bad_input) {
    print_error("nothing was compared for " + joined(report.idle_subjects()) +
                ": every case was declined");
  }
  return status;
}

}  // namespace samewise::cli
