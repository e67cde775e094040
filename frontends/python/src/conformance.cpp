// conform, diff and their reports.
#include "conformance/driver/driver.hpp"
#include "conformance/reports/repro.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "conformance/driver/interruption.hpp"
#include "conformance/driver/samples.hpp"
#include "conformance/driver/shards.hpp"
#include "conformance/reports/json_reader.hpp"
#include "conformance/reports/writers.hpp"
#include "engine.hpp"

namespace samewise::python {
namespace {

using conformance::Report;
using conformance::Request;
using Texts = std::vector<std::string>;

void make_request(Request* self, Texts backends, uint32_t threads, sw_allow allow, double timeout,
                  uint64_t seed, bool strict, const nb::bytes& baseline, const nb::bytes& repro,
                  const nb::bytes& python, nb::handle progress) {
  new (self) Request{.backends = std::move(backends),
                     .options = {threads, allow, timeout, bytes_of(python)},
                     .seed = seed,
                     .strict = strict,
                     .baseline = bytes_of(baseline),
                     .repro = bytes_of(repro),
                     .is_interrupted = [] { return !keep_going(); }};
  if (progress.is_none()) return;
  self->progress = [progress, kept = kept_alive(progress)](uint64_t done, uint64_t total) {
    call_back([&] { progress(done, total); });
    return true;
  };
}

// The report is filled in even if a signal's handler raises.
void run_conform(Report& report, const Context& context, const Request& request,
                 const std::string& level, const Texts& ops, const std::string& case_id,
                 const std::string& shard) {
  without_gil([&] {
    report = conform(context, request, {conformance::level_named(level), ops, case_id},
                     shard.empty() ? std::nullopt : std::optional(conformance::shard_named(shard)));
  });
}

void run_model_diff(Report& report, const Context& context, const Request& request,
                    const onnx::Model& model, const onnx::Model* converted, const nb::list& given,
                    uint32_t made_up_samples, const onnx::DimensionSizes& sizes,
                    std::optional<double> tolerance, bool include_data, const nb::bytes& fix) {
  std::vector<conformance::Sample> samples;
  for (const nb::handle arrays : given) {
    samples.push_back({tensors_from(nb::cast<nb::list>(arrays)),
                       "inputs[" + std::to_string(samples.size()) + "]"});
  }
  const conformance::DiffOptions options{tolerance, include_data, bytes_of(fix)};
  without_gil([&] {
    // The findings keep their inputs, which the caller may change afterwards.
    for (conformance::Sample& sample : samples) {
      for (Tensor& input : sample.inputs) input = input ? input.copy() : input;
    }
    samples = complete_samples(model, converted, samples, {sizes, request.seed, made_up_samples});
    report = converted != nullptr ? diff(context, request, model, *converted, samples, options)
                                  : diff(context, request, model, samples, options);
  });
}

void try_subjects(const Context& context, const Request& request) {
  without_gil([&] {
    const conformance::InterruptionWatch watch(request.is_interrupted);
    open_subjects(context, request);
  });
}

Report merge_reports(const Texts& labels, const std::vector<Report>& reports, bool strict,
                     const nb::bytes& baseline) {
  std::vector<conformance::LabelledReport> parts;
  parts.reserve(reports.size());
  for (size_t i = 0; i < reports.size(); ++i) parts.push_back({labels.at(i), reports[i]});
  return merge(std::move(parts), strict, bytes_of(baseline));
}

}  // namespace

void bind_conformance(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Request>(module, "Request")
      .def("__init__", make_request, "backends"_a, "threads"_a, "allow"_a, "timeout"_a, "seed"_a,
           "strict"_a, "baseline"_a, "repro"_a, "python"_a, "progress"_a.none());

  nb::class_<Report>(module, "Report")
      .def(nb::init<>())
      .def_static("parse",
                  [](const nb::bytes& content, const nb::bytes& label) {
                    return conformance::parse_report(bytes_of(content), bytes_of(label));
                  })
      .def_static("read",
                  [](const nb::bytes& path) { return conformance::read_report(bytes_of(path)); })
      .def("exit_status", &Report::exit_status)
      .def("json", [](const Report& self) { return text(json_report(self)); })
      .def("html", [](const Report& self) { return text(html_report(self)); })
      .def("junit", [](const Report& self) { return text(junit_report(self)); })
      .def("lines",
           [](const Report& self) {
             return texts(
                 terminal_report(self, {.how_to_see_all = "print(report.to_text()) lists them",
                                        .how_to_fix = "fix=PATH"}));
           })
      .def("all_lines", [](const Report& self) { return texts(full_report(self)); })
      .def("finding_lines", [](const Report& self, size_t index, bool is_fixed) {
        return texts(finding_lines((is_fixed ? self.fixed : self.findings).at(index)));
      });

  module.def("conform", run_conform);
  module.def("diff", run_model_diff, "report"_a, "context"_a, "request"_a, "model"_a,
             "converted"_a.none(), "given"_a, "made_up_samples"_a, "sizes"_a, "tolerance"_a.none(),
             "include_data"_a, "fix"_a);
  module.attr("most_made_up_samples") = conformance::most_made_up_samples;
  module.def("keep_repros_off", [](const nb::bytes& file, const nb::bytes& folder) {
    conformance::keep_repros_off(bytes_of(file), bytes_of(folder));
  });
  module.def("try_subjects", try_subjects);
  module.def("merge", merge_reports);
}

}  // namespace samewise::python
