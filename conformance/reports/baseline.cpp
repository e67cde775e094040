#include "conformance/reports/baseline.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "conformance/reports/json_reader.hpp"
#include "conformance/reports/sentences.hpp"
#include "conformance/reports/writers.hpp"

namespace samewise::conformance {
namespace {

// Another CPU or thread count moves an error by less than this factor.
constexpr double allowed_growth = 2;

bool fails_with_outputs(Verdict verdict) {
  return verdict == Verdict::drift || verdict == Verdict::open;
}

bool is_no_worse(const Result& result, const Result& known) {
  if (result.case_id != known.case_id) return false;
  if (known.relative > 0) return result.relative <= allowed_growth * known.relative;
  if (known.worst > 0) return result.worst > 0 && result.worst <= allowed_growth * known.worst;
  if (result.relative != 0) return false;
  // An exact op has no bound to measure by, so its wrong elements must have the same pattern. A
  // report without the details of that has only its sentence to compare.
  const std::string own = details_json(result.cause);
  const std::string other = details_json(known.cause);
  if (own.empty() || other.empty()) return cause_text(result.cause) == cause_text(known.cause);
  // An editor may have sorted the keys.
  return nlohmann::json::parse(own) == nlohmann::json::parse(other);
}

}  // namespace

Baseline::Key Baseline::key_of(const Result& result) {
  return {result.backend, result.op, result.type, std::string(id_or_verdict(result))};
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
           (!result.cause.has(names_no_mechanism) || is_no_worse(result, known));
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
      effects += finding.effect_size() * static_cast<double>(finding.case_ids.size());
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
    whole.in_baseline = whole.fault.is("backend")
                            ? findings_excuse(whole.backend, whole.error)
                            : known != nullptr && known->agreement == whole.agreement &&
                                  known->fault.id() == whole.fault.id() &&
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
  report.baseline_note = fmt::format("Findings in the baseline {}: {}. New ones: {}.", path_, known,
                                     report.findings.size() - known);
  report.notes.push_back(report.baseline_note);
}

void Baseline::remove_from(Report& report) {
  for (Result& result : report.results) result.in_baseline = false;
  for (Finding& finding : report.findings) finding.in_baseline = false;
  if (!report.baseline_note.empty())
    std::erase(report.notes, std::exchange(report.baseline_note, ""));
}

}  // namespace samewise::conformance
