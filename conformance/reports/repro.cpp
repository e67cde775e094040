#include "conformance/reports/repro.hpp"

#include <fmt/ranges.h>

#include <filesystem>
#include <samewise/onnx/export.hpp>
#include <samewise/onnx/files.hpp>
#include <samewise/onnx/model.hpp>

#include "conformance/suite.hpp"

namespace samewise::conformance {
namespace {

// A subject's name is its author's text, so only plain characters of it go into a path.
std::string repro_name(size_t number, const Finding& f) {
  std::string name =
      fmt::format("{:02}-{:.40}-{}-{:.40}", number, f.backend, f.op.empty() ? "nodes" : f.op,
                  f.cause.id.empty() ? verdict_name(f.verdict) : f.cause.id);
  const auto is_odd = [](unsigned char c) { return c > 127 || (std::isalnum(c) == 0 && c != '-'); };
  std::ranges::replace_if(name, is_odd, '_');
  return name;
}

void write_named(const std::string& path, const std::vector<onnx::Port>& ports,
                 const Tensors& tensors) {
  onnx::NamedTensors named;
  for (size_t i = 0; i < std::min(ports.size(), tensors.size()); ++i) {
    named.push_back({ports[i].name, tensors[i].plain()});
  }
  // An earlier run's file would pass for this one's.
  std::error_code ignored;
  named.empty() ? void(std::filesystem::remove(path, ignored)) : onnx::write_tensors(path, named);
}

// NumPy's files would turn bf16 and the 8-bit floats into f32, so those also go as ONNX tensors.
std::string write_inputs(const std::string& folder, const std::vector<onnx::Port>& ports,
                         const Tensors& inputs) {
  write_named(folder + "/inputs.npz", ports, inputs);
  const auto numpy_lacks = [](const Tensor& t) {
    return t.dtype() == SW_BF16 || t.dtype() == SW_F8E4M3FN || t.dtype() == SW_F8E5M2;
  };
  if (std::ranges::none_of(inputs, numpy_lacks)) {
    return inputs.empty() ? "" : " --input " + shell_quoted(folder + "/inputs.npz");
  }
  std::string flags;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string path = fmt::format("{}/input_{}.pb", folder, i);
    onnx::write_tensors(path, {{ports.at(i).name, inputs[i].plain()}});
    flags += " --input " + shell_quoted(ports[i].name + "=" + path);
  }
  return flags;
}

void write_repro(const Report& report, Finding& finding, const std::string& folder) {
  const Case& c = finding.smallest;
  if (c.nodes.empty()) throw Error(SW_DECLINED, "only the whole model shows it");
  const std::string bytes = !c.onnx_model.empty()
                                ? c.onnx_model
                                : onnx::serialize(onnx::export_graph(c.graph(), c.inputs()));
  const onnx::Model model = onnx::Model::parse(bytes, folder);
  const SubjectInfo& subject =
      *std::ranges::find(report.subjects, finding.backend, &SubjectInfo::name);
  make_folder(folder);
  const std::string input_flags = write_inputs(folder, model.inputs(), c.inputs());
  write_named(folder + "/expected.npz", model.outputs(), finding.expected);
  write_named(folder + "/actual.npz", model.outputs(), finding.actual);
  onnx::write_file(folder + "/finding.txt",
                   fmt::format("{} {}: {}\n{}\n{}\n", subject.name, subject.version,
                               verdict_name(finding.verdict), finding.cause.text, finding.example));
  finding.repro_file = folder + "/model.onnx";
  onnx::write_file(finding.repro_file, bytes);
  if (!finding.repro_command.empty()) return;
  finding.repro_command =
      fmt::format("samewise diff {}{} --backends {}", shell_quoted(finding.repro_file), input_flags,
                  shell_quoted(subject.argument.empty() ? subject.name : subject.argument));
  if (report.allow != 0) {
    finding.repro_command += fmt::format(" --allow {}", fmt::join(allow_names(report.allow), ","));
  }
  if (finding.verdict == Verdict::open) finding.repro_command += " --strict";
}

}  // namespace

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw Error(SW_IO_ERROR, "cannot make the folder " + path + ": " + error.message());
}

void write_repros(Report& report, const std::string& folder) {
  for (size_t i = 0; i < report.findings.size(); ++i) {
    Finding& finding = report.findings[i];
    const std::string name = repro_name(i + 1, finding);
    try {
      write_repro(report, finding, std::filesystem::path(folder) / name);
    } catch (const Error& error) {
      // The findings are worth more than their files, so the run goes on.
      report.notes.push_back(fmt::format("There is no repro {}: {}.", name, error.message()));
    }
  }
}

}  // namespace samewise::conformance
