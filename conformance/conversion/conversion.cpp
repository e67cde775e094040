#include "conformance/conversion/conversion.hpp"

#include <fmt/format.h>

#include <numeric>

#include "conformance/conversion/findings.hpp"
#include "conformance/conversion/profile.hpp"
#include "conformance/conversion/repair/repair.hpp"
#include "conformance/conversion/verdicts.hpp"
#include "conformance/diff/effect.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance::conversion {
namespace {

// Of the samples that differ, the worst few are looked into: a fault may show in one alone.
constexpr size_t most_analysed_samples = 4;

// The share of the work from `from` to `to` hundredths.
Progress share_of(const Progress& progress, double from, double to) {
  return [=](uint64_t done, uint64_t total) {
    const double part =
        static_cast<double>(done) / static_cast<double>(std::max<uint64_t>(total, 1));
    return !progress || progress(static_cast<uint64_t>(from + (to - from) * part), 100);
  };
}

// Both models on one sample, on the reference.
struct WholeRun {
  Tensors expected;
  Tolerance tolerance = {};
  OutputsGap gap = {};
  std::optional<Error> failure = {};  // The converted model's.
  std::optional<Cause> not_compared = {};

  auto badness() const {
    return std::tuple(failure.has_value(), !gap.agrees, gap.distance.relative);
  }
};

WholeRun run_both(const Engine& engine, const onnx::Model& original, const onnx::Model& converted,
                  const Sample& sample, const DiffOptions& options) {
  const PortPairs ports(original, converted);
  WholeRun run{sample.outputs.empty() ? engine.run_on_reference(original, sample.inputs)
                                      : sample.outputs};
  const SplitModel own(original, sample.inputs, {.threads = engine.threads()});
  try {
    const Tensors inputs = ports.converted_inputs(sample.inputs);
    const Tensors actual =
        ports.original_outputs(run.expected, engine.run_on_reference(converted, inputs));
    run.tolerance = Tolerance::of(own, SplitModel(converted, inputs, {.threads = engine.threads()}),
                                  options.tolerance);
    run.gap = run.tolerance.compare(run.expected, actual);
  } catch (const Error& error) {
    if (error.status() != SW_INVALID_ARGUMENT) throw;
    run.tolerance = Tolerance::of(own, own, options.tolerance);
    run.gap = {.distance = {infinity}, .rms = infinity, .cosine = 0, .agrees = false};
    run.failure = error;
  }
  for (size_t k = 0; k < run.expected.size() && !run.not_compared; ++k) {
    const std::string& name = original.outputs()[k].name;
    if (!ports.outputs()[k]) {
      run.not_compared = {verdict_cause("/missing-output"), {name}};
    } else if (run.expected[k].count() > 0 &&
               std::ranges::all_of(numbers_of(run.expected[k]), is_nan)) {
      run.not_compared = {verdict_cause("/nothing-finite"), {name}};
    }
  }
  return run;
}

Comparison comparison_of(const onnx::Model& original, const WholeRun& run) {
  Comparison whole{.backend = conversion_subject, .error = run.gap.distance.relative};
  if (run.failure) {
    whole.agreement = Agreement::no_outputs;
    whole.outcome = {"/no-outputs"};
  } else if (run.gap.agrees && run.not_compared) {
    whole.agreement = Agreement::not_compared;
    whole.outcome = *run.not_compared;
  } else {
    whole.agreement = run.gap.agrees ? Agreement::agree : Agreement::differ;
    whole.outcome = whole.error == 0
                        ? Cause{verdict_cause("/same-as-original")}
                        : Cause{.effect = effect_on_output(original, run.gap.distance)};
  }
  return whole;
}

void add_to_report(const Comparison& whole, std::vector<Finding> findings, const WholeRun& run,
                   Report& report) {
  const Verdict verdict = !run.gap.agrees    ? Verdict::drift
                          : whole.error == 0 ? Verdict::exact
                                             : Verdict::within_bound;
  report.results.push_back({.backend = conversion_subject,
                            .case_id = "model",
                            .op = "",
                            .type = dtype_name(run.expected[0].dtype()),
                            .verdict = verdict,
                            .cause = whole.fault,
                            .relative = whole.error});
  for (Finding& finding : findings) {
    finding.verdict = run.gap.agrees ? Verdict::within_bound : Verdict::drift;
    report.results.push_back({.backend = conversion_subject,
                              .case_id = finding.case_ids[0],
                              .op = finding.op,
                              .type = finding.types.empty() ? "" : finding.types[0],
                              .verdict = finding.verdict,
                              .cause = finding.cause,
                              .nodes = finding.nodes,
                              .relative = finding.effect_size(),
                              .onnx_op = finding.onnx_op});
    report.findings.push_back(std::move(finding));
  }
  report.comparisons.push_back(whole);
}

}  // namespace

size_t judge_conversion(const Engine& engine, const onnx::Model& original,
                        const onnx::Model& converted, std::span<const Sample> samples,
                        const DiffOptions& options, Report& report, const Progress& progress) {
  const auto original_for = [&](size_t k) { return samples[k].own_export.value_or(original); };
  original.require_supported();
  converted.require_supported();
  Conversion& conversion = report.conversion.emplace(converted.label());
  report.subjects.push_back({conversion_subject, "", ""});

  if (const onnx::Names pairs = PortPairs(original, converted).guessed_pairs(); !pairs.empty()) {
    report.notes.push_back(
        fmt::format("Inputs and outputs whose names differ were paired in their order: {}.",
                    shortened(pairs, 8, ", ")));
  }

  std::vector<WholeRun> runs;
  for (size_t k = 0; k < samples.size(); ++k) {
    runs.push_back(run_both(engine, original_for(k), converted, samples[k], options));
    conversion.cosine = std::min(conversion.cosine, runs[k].gap.cosine);
    if (!share_of(progress, 0, 25)(k + 1, samples.size())) throw Error(SW_CANCELLED, "cancelled");
  }
  std::vector<size_t> order(samples.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](size_t k) { return runs[k].badness(); });
  const size_t worst = order[0];
  WholeRun& worst_run = runs[worst];
  for (const WholeRun& run : runs) {
    if (!worst_run.not_compared) worst_run.not_compared = run.not_compared;
  }
  report.samples = samples.size();
  report.worst_sample = samples.size() > 1 ? samples[worst].label : "";
  report.tolerance = worst_run.tolerance.limit;
  report.only_outputs_decide = options.tolerance.has_value();

  ConversionFindings findings(report.tolerance, report.seed);
  std::vector<size_t> analysed;
  for (const size_t k : order) {
    const onnx::Model own = original_for(k);
    if (const std::optional<Error>& failure = runs[k].failure) {
      const auto has_other_sizes = [&](size_t other) {
        return !runs[other].failure && !std::ranges::equal(samples[k].inputs, samples[other].inputs,
                                                           have_same_type_and_shape);
      };
      findings.add_failure(converted, PortPairs(own, converted).converted_inputs(samples[k].inputs),
                           *failure, std::ranges::any_of(order, has_other_sizes));
    } else if (analysed.empty() ||
               (!runs[k].gap.agrees && analysed.size() < most_analysed_samples)) {
      analysed.push_back(k);
    }
  }
  Comparison whole = comparison_of(original_for(worst), worst_run);
  const double step =
      75.0 / static_cast<double>(2 * analysed.size() + (options.fix.empty() ? 0 : 1));
  double at = 25;
  const auto next_share = [&] {
    at += step;
    return share_of(progress, at - step, at);
  };
  for (const size_t k : analysed) {
    const OutputsGap& gap = runs[k].gap;
    Alignment alignment(engine, original_for(k), converted, samples[k].inputs, next_share());
    const std::vector<RankedRegion> ranking =
        rank_regions(alignment, gap.agrees ? 0 : gap.rms, next_share());
    findings.add(alignment, ranking, gap);
    if (k != analysed[0]) continue;
    conversion.regions = profile_of(alignment);
    whole.nodes = whole.own_nodes = alignment.converted().steps().size();
    if (options.fix.empty() || k != worst) continue;
    conversion.repair =
        repair({options.fix, alignment, ranking, runs[k].tolerance, options.tolerance.has_value(),
                samples, list_of(runs, &WholeRun::expected), k, next_share()});
  }
  if (!options.fix.empty() && !conversion.repair) {
    conversion.repair = {.path = options.fix,
                         .obstacle = "the converted model cannot run on every sample"};
  }
  if (!worst_run.gap.agrees) whole.fault = findings.fault();
  add_to_report(whole, findings.ranked(), worst_run, report);
  return analysed.empty() ? worst : analysed[0];
}

}  // namespace samewise::conformance::conversion
