// Tells a backend's faults from the conversion's: each is held against the reference on the
// converted model, so nothing that the conversion changed counts against it.
#include <fmt/format.h>

#include "conformance/conversion/conversion.hpp"
#include "conformance/conversion/verdicts.hpp"

namespace samewise::conformance::conversion {
namespace {

// Nothing unless the subject's runs of the converted model agree with the original.
std::optional<double> error_against_original(Subject& subject, const JudgedConversion& judged,
                                             const std::vector<Sample>& samples) {
  double error = 0;
  for (size_t k = 0; k < samples.size(); ++k) {
    const SplitModel split(judged.ports.converted(), samples[k].inputs, {.threads = 0});
    const Outcome outcome = subject.run(split.whole_case(subject.info().is_runner));
    if (!outcome.ran() || outcome.outputs.size() != split.outputs().size()) return std::nullopt;
    const OutputsGap gap = judged.tolerances[k].compare(
        judged.expected[k], judged.ports.original_outputs(judged.expected[k], outcome.outputs));
    if (!gap.agrees) return std::nullopt;
    error = std::max(error, gap.distance.relative);
  }
  return error;
}

// It is the conversion's fault, which is told already, and not that of a model of its own.
void leave_overflow_to_conversion(std::span<const std::unique_ptr<Subject>> subjects,
                                  const JudgedConversion& judged,
                                  const std::vector<Sample>& samples, Report& of_backends) {
  of_backends.overflow.reset();
  for (const std::unique_ptr<Subject>& subject : subjects) {
    const auto whole =
        std::ranges::find(of_backends.comparisons, subject->info().name, &Comparison::backend);
    if (whole == of_backends.comparisons.end() || !whole->fault.entry ||
        whole->fault.entry->key != "model/overflow") {
      continue;
    }
    whole->fault = {};
    if (const std::optional<double> error = error_against_original(*subject, judged, samples))
      whole->outcome = {verdict_cause("/wider-values"), {fmt::format("{:.2g}", *error)}};
  }
}

}  // namespace

void judge_backends(const Judge& judge, std::span<const std::unique_ptr<Subject>> subjects,
                    const JudgedConversion& judged, std::span<const Sample> samples,
                    const DiffOptions& options, Report& report, const Progress& progress) {
  // No backend can be judged on what the model itself cannot run.
  const Agreement agreement = report.comparison_of(conversion_subject)->agreement;
  if (subjects.empty() || agreement == Agreement::no_outputs) return;
  std::vector<Sample> own;
  for (const Sample& sample : samples) {
    own.push_back({judged.ports.converted_inputs(sample.inputs), sample.label});
  }
  Report of_backends{
      .command = "diff", .seed = report.seed, .allow = report.allow, .strict = report.strict};
  run_diff(judge, subjects, judged.ports.converted(), own, options, of_backends, progress);
  if (of_backends.overflow && !report.overflow && agreement == Agreement::differ)
    leave_overflow_to_conversion(subjects, judged, own, of_backends);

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
  if (!report.overflow) report.overflow = of_backends.overflow;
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
