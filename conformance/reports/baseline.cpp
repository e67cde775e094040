#include "conformance/reports/baseline.hpp"

#include <fmt/format.h>

#include <ranges>
#include <set>

#include "conformance/reports/json_reader.hpp"

namespace samewise::conformance {
namespace {

constexpr std::string_view baseline_note = "Findings in the baseline";

// Another CPU or thread count moves an error by less than this factor.
constexpr double allowed_growth = 2;

// These causes say that an error is too large, but not what makes it, so its size is all there is
// to know it by.
bool names_no_mechanism(std::string_view id) {
  return id == "unknown" || id == "approximation-too-coarse" || id == "excess-error" ||
         id == "biased-rounding";
}

bool fails_with_outputs(Verdict verdict) {
  return verdict == Verdict::drift || verdict == Verdict::open;
}

bool is_no_worse(const Result& result, const Result& known) {
  if (result.case_id != known.case_id) return false;
  if (known.relative > 0) return result.relative <= allowed_growth * known.relative;
  if (known.worst > 0) return result.worst > 0 && result.worst <= allowed_growth * known.worst;
  // An exact op has no bound to measure by. The text counts its wrong elements, and gives the
  // worst.
  return result.relative == 0 && result.cause.text == known.cause.text;
}

}  // namespace

Baseline::Key Baseline::key_of(const Result& result) {
  return {result.backend, result.op, result.type,
          result.cause.id.empty() ? std::string(verdict_name(result.verdict)) : result.cause.id};
}

Baseline::Baseline(const std::string& path) : path_(path), known_(read_baseline(path)) {
  for (size_t i = 0; i < known_.results.size(); ++i) {
    if (fails(known_.results[i].verdict, true)) failures_.emplace(key_of(known_.results[i]), i);
  }
}

bool Baseline::excuses(const Result& result) const {
  const auto [first, last] = failures_.equal_range(key_of(result));
  return std::any_of(first, last, [&](const auto& entry) {
    const Result& known = known_.results[entry.second];
    if (result.verdict == Verdict::open) return true;
    return known.verdict != Verdict::open &&
           (!names_no_mechanism(result.cause.id) || is_no_worse(result, known));
  });
}

void Baseline::apply_to_whole_runs(Report& report) const {
  // The whole model goes wrong because of the findings, unless it is a finding itself.
  const auto are_findings_known = [&](const std::string& backend) {
    auto own = report.findings |
               std::views::filter([&](const Finding& f) { return f.backend == backend; });
    return !own.empty() && std::ranges::all_of(own, &Finding::in_baseline);
  };
  // Known findings excuse as much as they did before, or as much as their effects add up to.
  const auto findings_excuse = [&](const std::string& backend, double error) {
    double effects = 0;
    for (const Finding& finding : report.findings) {
      if (finding.backend != backend || !fails_with_outputs(finding.verdict)) continue;
      effects += finding.effect.value_or(0) * static_cast<double>(finding.case_ids.size());
    }
    const Comparison* known = known_.comparison_of(backend);
    return are_findings_known(backend) &&
           error <= allowed_growth * std::max(effects, known != nullptr ? known->error : 0);
  };
  for (Result& result : report.results) {
    if (!result.nodes.empty() || !fails(result.verdict, true)) continue;
    result.in_baseline = findings_excuse(result.backend, result.relative);
  }
  for (Comparison& whole : report.comparisons) {
    if (!whole.fails()) continue;
    const Comparison* known = known_.comparison_of(whole.backend);
    whole.in_baseline = whole.fault.id == "backend"
                            ? findings_excuse(whole.backend, whole.error)
                            : known != nullptr && known->agreement == whole.agreement &&
                                  known->fault.id == whole.fault.id &&
                                  whole.error <= allowed_growth * known->error;
    whole.in_baseline = whole.in_baseline && !report.only_outputs_decide;
  }
  if (report.overflow && known_.overflow) {
    report.overflow->in_baseline = report.overflow->node == known_.overflow->node;
  }
}

void Baseline::apply(Report& report) const {
  std::set<std::pair<std::string, std::string>> new_cases;
  for (Result& result : report.results) {
    if (!fails(result.verdict, true)) continue;
    result.in_baseline = excuses(result);
    if (!result.in_baseline) new_cases.emplace(result.backend, result.case_id);
  }
  size_t known = 0;
  for (Finding& finding : report.findings) {
    finding.in_baseline = std::ranges::none_of(finding.case_ids, [&](const std::string& id) {
      return new_cases.contains({finding.backend, id});
    });
    known += finding.in_baseline ? 1 : 0;
  }
  if (report.command == "diff") apply_to_whole_runs(report);
  std::ranges::stable_partition(report.findings, [](const Finding& f) { return !f.in_baseline; });
  report.notes.push_back(fmt::format("{} {}: {}. New ones: {}.", baseline_note, path_, known,
                                     report.findings.size() - known));
}

void Baseline::remove_from(Report& report) {
  for (Result& result : report.results) result.in_baseline = false;
  for (Finding& finding : report.findings) finding.in_baseline = false;
  std::erase_if(report.notes, [](const auto& note) { return note.starts_with(baseline_note); });
}

}  // namespace samewise::conformance
