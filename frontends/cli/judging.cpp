#include "judging.hpp"

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <samewise/onnx/files.hpp>
#include <set>

#include "conformance/reports/html.hpp"
#include "conformance/reports/json.hpp"
#include "conformance/reports/junit.hpp"
#include "conformance/reports/repro.hpp"
#include "conformance/reports/terminal.hpp"
#include "terminal.hpp"

namespace samewise::cli {
namespace {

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

// The second of two subjects that give one name, such as two builds of a plugin.
class Renamed final : public conformance::Subject {
 public:
  Renamed(std::unique_ptr<Subject> subject, const std::string& name)
      : subject_(std::move(subject)), info_(subject_->info()) {
    info_.name = name;
  }

  const conformance::SubjectInfo& info() const override { return info_; }
  conformance::Outcome run(const conformance::Case& c) override { return subject_->run(c); }
  bool leaves_open(const conformance::Case& c, const conformance::Expectation& expectation,
                   const conformance::Outcome& outcome,
                   const conformance::Cause& cause) const override {
    return subject_->leaves_open(c, expectation, outcome, cause);
  }

 private:
  std::unique_ptr<Subject> subject_;
  conformance::SubjectInfo info_;
};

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

Subjects open_subjects(const Context& context, const Options& options) {
  std::vector<std::unique_ptr<conformance::Subject>> subjects;
  for (const std::string& name :
       options.backends.empty() ? default_subjects(context) : options.backends) {
    auto subject =
        conformance::open_subject(context, name, {options.threads, options.allow, options.timeout});
    const auto is_taken = [&] {
      return std::ranges::any_of(
          subjects, [&](const auto& other) { return other->info().name == subject->info().name; });
    };
    if (is_taken()) subject = std::make_unique<Renamed>(std::move(subject), name);
    if (is_taken()) throw Error(SW_INVALID_ARGUMENT, "--backends has \"" + name + "\" twice");
    subjects.push_back(std::move(subject));
  }
  return subjects;
}

Reporter::Reporter(const Options& options)
    : report{.seed = options.seed, .allow = options.allow, .strict = options.strict},
      options_(options) {
  std::set<std::string> files;
  for (const std::string& file : {options.json, options.junit, options.html}) {
    if (file.empty()) continue;
    need_writable_folder(file);
    if (!files.insert(file).second)
      throw Error(SW_INVALID_ARGUMENT, "two reports would go to " + file);
  }
  if (!options.baseline.empty()) baseline_.emplace(options.baseline);
  if (!options.repro.empty()) conformance::make_folder(options.repro);
}

int Reporter::finish() {
  if (baseline_) baseline_->apply(report);
  if (!options_.repro.empty()) conformance::write_repros(report, options_.repro);
  for (const std::string& line : conformance::terminal_report(report)) print_line(printable(line));
  if (!options_.json.empty()) onnx::write_file(options_.json, conformance::json_report(report));
  if (!options_.junit.empty()) onnx::write_file(options_.junit, conformance::junit_report(report));
  if (!options_.html.empty()) onnx::write_file(options_.html, conformance::html_report(report));
  const int status = report.exit_status();
  if (status == exit_bad_input) {
    print_error("nothing was compared for " + joined(report.idle_subjects()) +
                ": every case was declined");
  }
  return status;
}

}  // namespace samewise::cli
