#include "conformance/reports/repro.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <filesystem>
#include <samewise/onnx/files.hpp>
#include <samewise/onnx/model.hpp>

#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"
#include "conformance/subjects/runners/runner.hpp"

namespace samewise::conformance {
namespace {

// A subject's name is its author's text, so only plain characters of it go into a path.
std::string repro_name(size_t number, const Finding& f) {
  std::string name = fmt::format("{:02}-{:.40}-{}-{:.40}", number, f.backend,
                                 f.op.empty() ? "nodes" : f.op, id_or_verdict(f));
  const auto is_odd = [](unsigned char c) { return c > 127 || (std::isalnum(c) == 0 && c != '-'); };
  std::ranges::replace_if(name, is_odd, '_');
  return name;
}

// The files of one repro. They replace an earlier run's only once all are written.
class ReproFolder {
 public:
  explicit ReproFolder(std::string path)
      : path_(std::move(path)), draft_(fmt::format("{}.draft-{}", path_, getpid())) {
    make_folder(draft_);
  }
  ReproFolder(const ReproFolder&) = delete;
  ReproFolder& operator=(const ReproFolder&) = delete;
  ~ReproFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(draft_, ignored);
  }

  std::string draft_of(const std::string& name) { return draft_ + "/" + names_.emplace_back(name); }
  std::string place_of(const std::string& name) const { return path_ + "/" + name; }

  void publish() const {
    make_folder(path_);
    std::error_code problem;
    for (const std::string& name : names_) {
      const std::string draft = draft_ + "/" + name;
      // An earlier run's file would pass for the one that this run lacks.
      if (std::filesystem::exists(draft, problem)) {
        std::filesystem::rename(draft, place_of(name), problem);
      } else {
        std::filesystem::remove(place_of(name), problem);
      }
      if (problem) throw Error(SW_IO_ERROR, place_of(name) + ": " + problem.message());
    }
  }

 private:
  std::string path_;
  std::string draft_;
  std::vector<std::string> names_;
};

void write_named(const std::string& path, const std::vector<onnx::Port>& ports,
                 const Tensors& tensors) {
  onnx::NamedTensors named;
  for (size_t i = 0; i < std::min(ports.size(), tensors.size()); ++i) {
    named.push_back({ports[i].name, tensors[i].plain()});
  }
  if (!named.empty()) onnx::write_tensors(path, named);
}

// NumPy's files would turn bf16 and the 8-bit floats into f32, so those also go as ONNX tensors.
std::string write_inputs(ReproFolder& folder, const std::vector<onnx::Port>& ports,
                         const Tensors& inputs) {
  write_named(folder.draft_of("inputs.npz"), ports, inputs);
  const auto numpy_lacks = [](const Tensor& t) {
    return t.dtype() == SW_BF16 || t.dtype() == SW_F8E4M3FN || t.dtype() == SW_F8E5M2;
  };
  if (std::ranges::none_of(inputs, numpy_lacks)) {
    return inputs.empty() ? "" : " --input " + shell_quoted(folder.place_of("inputs.npz"));
  }
  std::string flags;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string name = fmt::format("input_{}.pb", i);
    onnx::write_tensors(folder.draft_of(name), {{ports.at(i).name, inputs[i].plain()}});
    flags += " --input " + shell_quoted(folder.place_of(name));
  }
  return flags;
}

// The other files are worth having without it.
void write_script(ReproFolder& folder, Subject& subject, const Finding& finding, Report& report) {
  const std::string python = folder.draft_of("repro.py");
  const std::string arrays = folder.draft_of("arrays.npz");
  std::optional<ReproScript> script;
  try {
    // A case too large to be kept has no expected values.
    if (!finding.expected.empty()) script = repro_script(subject, finding);
  } catch (const Error& error) {
    report.notes.push_back(
        fmt::format("There is no {}: {}.", folder.place_of("repro.py"), error.message()));
  }
  if (!script) return;
  onnx::write_file(python, script->python);
  if (!script->arrays.empty()) onnx::write_file(arrays, script->arrays);
}

void write_repro(Report& report, Subject& judged, Finding& finding, const std::string& path) {
  const Case& c = finding.smallest;
  if (finding.is_withheld) {
    throw Error(SW_DECLINED, "only your own data shows it, and --include-data would write that");
  }
  if (c.outputs.empty()) throw Error(SW_DECLINED, "only the whole model shows it");
  const std::string bytes = onnx_model_of(c);
  const onnx::Model model = onnx::Model::parse(bytes, path);
  const SubjectInfo& subject = judged.info();
  ReproFolder folder(path);
  const std::string input_flags = write_inputs(folder, model.inputs(), c.inputs());
  write_named(folder.draft_of("expected.npz"), model.outputs(), finding.expected);
  write_named(folder.draft_of("actual.npz"), model.outputs(), finding.actual);
  onnx::write_file(folder.draft_of("finding.txt"),
                   printable_lines(fmt::format("{} {}: {}\n{}\n{}\n", subject.name, subject.version,
                                               verdict_name(finding.verdict),
                                               cause_text(finding.cause), finding.example)));
  onnx::write_file(folder.draft_of("model.onnx"), bytes);
  write_script(folder, judged, finding, report);
  folder.publish();
  finding.repro_file = folder.place_of("model.onnx");
  if (!finding.repro_command.empty()) return;
  finding.repro_command = repro_command(report, subject, finding,
                                        "diff " + shell_quoted(finding.repro_file) + input_flags);
}

}  // namespace

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw Error(SW_IO_ERROR, "cannot make the folder " + path + ": " + error.message());
}

std::filesystem::path real_path(const std::filesystem::path& path) {
  std::error_code ignored;
  return weakly_canonical(absolute(path, ignored), ignored);
}

void keep_repros_off(const std::string& file, const std::string& folder) {
  namespace fs = std::filesystem;
  if (file.empty() || folder.empty()) return;
  std::error_code ignored;
  // A repro replaces a link in its folder, and not the file that it leads to.
  for (const fs::path& parent :
       {real_path(file).parent_path(), real_path(fs::path(file).parent_path())}) {
    const std::string name = parent.filename();
    const size_t digits = name.find_first_not_of("0123456789");
    const bool is_numbered = digits >= 2 && digits != name.npos && name[digits] == '-';
    if (is_numbered && fs::equivalent(parent.parent_path(), folder, ignored)) {
      throw Error(
          SW_INVALID_ARGUMENT,
          fmt::format("a repro in {} could overwrite {}; choose another folder", folder, file));
    }
  }
}

void write_repros(Report& report, std::span<const std::unique_ptr<Subject>> subjects,
                  const std::string& folder) {
  for (size_t i = 0; i < report.findings.size(); ++i) {
    Finding& finding = report.findings[i];
    const std::string name = repro_name(i + 1, finding);
    const auto subject =
        std::ranges::find(subjects, finding.backend, [](const auto& s) { return s->info().name; });
    if (subject == subjects.end()) continue;  // It is the conversion's.
    try {
      write_repro(report, **subject, finding, std::filesystem::path(folder) / name);
    } catch (const Error& error) {
      // The findings are worth more than their files, so the run goes on.
      report.notes.push_back(fmt::format("There is no repro {}: {}.", name, error.message()));
    }
  }
}

}  // namespace samewise::conformance
