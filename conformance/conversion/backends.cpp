// Tells a backend's faults from the conversion's: each is held against the reference on the
// converted model, so nothing that the conversion changed counts against it.
#include "conformance/conversion/conversion.hpp"
#include "conformance/conversion/ports.hpp"

namespace samewise::conformance::conversion {

void judge_backends(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
                    const onnx::Model& original, const onnx::Model& converted,
                    std::span<const Sample> samples, const DiffOptions& options, Report& report,
                    const Progress& progress) {
  // No backend can be judged on what the model itself cannot run.
  if (subjects.empty() ||
      report.comparison_of(conversion_subject)->agreement == Agreement::no_outputs) {
    return;
  }
  std::vector<Sample> own;
  for (const Sample& sample : samples) {
    const PortPairs ports(sample.own_export.value_or(original), converted);
    own.push_back({ports.converted_inputs(sample.inputs), sample.label});
  }
  Report of_backends{
      .command = "diff", .seed = report.seed, .allow = report.allow, .strict = report.strict};
  run_diff(judge, subjects, converted, own, options, of_backends, progress);

  const auto append = [&](auto member) {
    std::ranges::move(of_backends.*member, std::back_inserter(report.*member));
  };
  append(&Report::subjects);
  append(&Report::results);
  append(&Report::notes);
  append(&Report::node_errors);
  append(&Report::comparisons);
  report.amplified_at = of_backends.amplified_at;
  report.first_non_finite = of_backends.first_non_finite;
  report.overflow = of_backends.overflow;
  // Each list keeps its own order.
  std::vector<Finding> findings;
  const auto harm = [](const Finding& finding) {
    return std::pair(fails(finding.verdict, false), finding.effect_size());
  };
  auto next = of_backends.findings.begin();
  for (Finding& finding : report.findings) {
    while (next != of_backends.findings.end() && harm(*next) > harm(finding)) {
      findings.push_back(std::move(*next++));
    }
    findings.push_back(std::move(finding));
  }
  std::move(next, of_backends.findings.end(), std::back_inserter(findings));
  report.findings = std::move(findings);
}

}  // namespace samewise::conformance::conversion
