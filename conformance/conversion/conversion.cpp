#include "conformance/conversion/conversion.hpp"

#include <fmt/format.h>

#include <numeric>

#include "conformance/conversion/findings.hpp"
#include "conformance/conversion/layouts.hpp"
#include "conformance/conversion/original_overflow.hpp"
#include "conformance/conversion/profile.hpp"
#include "conformance/conversion/repair/repair.hpp"
#include "conformance/conversion/results.hpp"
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
  bool is_of_framework = false;       // Its own run gave `expected`.
  bool is_prone_to_overflow = false;
  std::vector<bool> is_constant = {};  // For each of the original's outputs.

  auto badness() const {
    return std::tuple(failure.has_value(), !gap.agrees, gap.distance.relative);
  }
};

WholeRun run_both(const Engine& engine, const onnx::Model& original, const PortPairs& ports,
                  const Sample& sample, const DiffOptions& options) {
  const onnx::Model& converted = ports.converted();
  WholeRun run{sample.outputs.empty() ? engine.run_on_reference(original, sample.inputs)
                                      : sample.outputs};
  run.is_of_framework = !sample.outputs.empty();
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
  for (const std::string& name : own.outputs())
    run.is_constant.push_back(own.cutter().is_constant(name));
  run.is_prone_to_overflow = is_prone_to_overflow(own, run.expected);
  return run;
}

// An output with no finite number says nothing of the nodes that make it. That one sample gives
// none, as a picture with no object does, is usual; a NaN everywhere is not.
std::optional<Cause> why_uncompared(const std::string& name, size_t output, bool is_paired,
                                    const std::vector<WholeRun>& runs) {
  if (!is_paired) return Cause{verdict_cause("/missing-output"), {name}};
  bool has_number = false;
  bool is_empty = true;
  for (const WholeRun& run : runs) {
    const Numbers numbers = numbers_of(run.expected[output]);
    if (!numbers.empty() && std::ranges::all_of(numbers, is_nan))
      return Cause{verdict_cause("/nothing-finite"), {name}};
    is_empty = is_empty && numbers.empty();
    has_number = has_number || run.is_constant[output] ||
                 std::ranges::any_of(numbers, [](double x) { return std::isfinite(x); });
  }
  if (has_number) return std::nullopt;
  return Cause{verdict_cause(is_empty ? "/nothing-given" : "/nothing-finite"), {name}};
}

// A framework's own run may keep wider values than its export, whose overflow is then not its own.
void find_overflow(const Judge& judge, const SteppedModel& original, const WholeRun& run,
                   Report& report) {
  if (report.overflow) return;
  const std::optional<Overflow> found = harmful_overflow(judge, original, run.tolerance.limit);
  const auto outputs = [&] {
    return list_of(original.split().outputs(),
                   [&](const auto& name) { return original.value(name); });
  };
  if (!found || (run.is_of_framework && !run.tolerance.compare(run.expected, outputs()).agrees))
    return;
  report.overflow = found;
  report.notes.push_back(fmt::format(
      "Node \"{}\" overflows in the original, whose outputs so say little of any conversion.",
      found->node));
}

Cause fault_of(const ConversionFindings& findings, const WholeRun& run, Report& report) {
  const Cause fault = findings.fault();
  if (findings.may_be_swapped() && !run.is_of_framework) {
    report.notes.emplace_back(
        "The original has narrower types than the converted model. If the two are given the wrong "
        "way round, swap them: the original comes first.");
    if (findings.is_only_original_quantised()) return {verdict_cause("unknown/swapped")};
  }
  return report.overflow && fault.id() == "unknown" ? overflow_cause(*report.overflow) : fault;
}

Comparison comparison_of(const onnx::Model& original, const WholeRun& run) {
  Comparison whole{.backend = conversion_subject, .error = run.gap.distance.relative};
  if (run.failure) {
    whole.agreement = Agreement::no_outputs;
    whole.outcome = {"/no-outputs"};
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
    report.results.push_back(result_of(finding));
    report.findings.push_back(std::move(finding));
  }
  report.comparisons.push_back(whole);
}

}  // namespace

JudgedConversion judge_conversion(const Engine& engine, const Judge& judge,
                                  const onnx::Model& original, const onnx::Model& converted,
                                  std::span<const Sample> samples, const DiffOptions& options,
                                  Report& report, const Progress& progress) {
  const auto original_for = [&](size_t k) { return samples[k].own_export.value_or(original); };
  original.require_supported();
  converted.require_supported();
  Conversion& conversion = report.conversion.emplace(converted.label());
  report.subjects.push_back({conversion_subject, "", ""});

  const Layouts layouts = find_layouts(engine, original, converted, samples);
  const PortPairs ports(original, converted, layouts);
  std::ranges::copy(ports.notes(), std::back_inserter(report.notes));

  std::vector<WholeRun> runs;
  for (size_t k = 0; k < samples.size(); ++k) {
    runs.push_back(run_both(engine, original_for(k), ports, samples[k], options));
    conversion.cosine = std::min(conversion.cosine, runs[k].gap.cosine);
    if (!share_of(progress, 0, 25)(k + 1, samples.size())) throw Error(SW_CANCELLED, "cancelled");
  }
  std::vector<size_t> order(samples.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](size_t k) { return runs[k].badness(); });
  const size_t worst = order[0];
  const WholeRun& worst_run = runs[worst];
  report.samples = samples.size();
  report.worst_sample = samples.size() > 1 ? samples[worst].label : "";
  report.tolerance = worst_run.tolerance.limit;
  report.only_outputs_decide = options.tolerance.has_value();

  ConversionFindings findings(report.tolerance);
  std::vector<size_t> analysed;
  for (const size_t k : order) {
    if (const std::optional<Error>& failure = runs[k].failure) {
      const auto has_other_sizes = [&](size_t other) {
        return !runs[other].failure && !std::ranges::equal(samples[k].inputs, samples[other].inputs,
                                                           have_same_type_and_shape);
      };
      findings.add_failure(converted, ports.converted_inputs(samples[k].inputs), *failure,
                           std::ranges::any_of(order, has_other_sizes));
    } else if (analysed.empty() ||
               (!runs[k].gap.agrees && analysed.size() < most_analysed_samples)) {
      analysed.push_back(k);
    }
  }
  Comparison whole = comparison_of(original_for(worst), worst_run);
  const std::vector<Tensors> expected = list_of(runs, &WholeRun::expected);
  const double step =
      75.0 / static_cast<double>(2 * analysed.size() + (options.fix.empty() ? 0 : 1));
  double at = 25;
  const auto next_share = [&] {
    at += step;
    return share_of(progress, at - step, at);
  };
  for (const size_t k : analysed) {
    const OutputsGap& gap = runs[k].gap;
    Alignment alignment(engine, original_for(k), converted, layouts, samples[k].inputs,
                        next_share());
    find_overflow(judge, alignment.original(), runs[k], report);
    const std::vector<RankedRegion> ranking =
        rank_regions(alignment, gap.agrees ? 0 : gap.rms, next_share());
    findings.add(alignment, ranking, gap);
    if (k != analysed[0]) continue;
    conversion.regions = profile_of(alignment, options.include_data);
    whole.nodes = whole.own_nodes = alignment.converted().steps().size();
    if (options.fix.empty()) continue;
    conversion.repair =
        repair({options.fix, alignment, ranking, runs[k].tolerance, options.tolerance.has_value(),
                samples, expected, k, gap, next_share()});
  }
  if (!options.fix.empty() && !conversion.repair) {
    conversion.repair = {.path = options.fix,
                         .obstacle =
                             "the converted model runs on none of the samples; add one "
                             "that it takes, such as the one that it was exported with"};
  }
  for (size_t k = 0; k < samples.size() && !report.overflow; ++k) {
    if (!runs[k].is_prone_to_overflow || std::ranges::count(analysed, k) > 0) continue;
    SteppedModel own(engine, original_for(k), samples[k].inputs);
    own.record();
    find_overflow(judge, own, runs[k], report);
  }
  if (!worst_run.gap.agrees) whole.fault = fault_of(findings, worst_run, report);
  add_to_report(whole, findings.ranked(), worst_run, report);
  for (size_t k = 0; k < original.outputs().size(); ++k) {
    const std::string& name = original.outputs()[k].name;
    if (const auto why = why_uncompared(name, k, ports.outputs()[k].has_value(), runs))
      add_uncompared(name, *why, report);
  }
  return {ports, analysed.empty() ? worst : analysed[0], expected,
          list_of(runs, &WholeRun::tolerance)};
}

}  // namespace samewise::conformance::conversion
