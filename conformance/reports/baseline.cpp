#include "conformance/reports/baseline.hpp"

#include <fmt/format.h>

#include <ranges>
#include <set>

#include "conformance/reports/reader.hpp"

namespace samewise::conformance {
namespace {

constexpr std::string_view baseline_note = "Findings in the baseline";

std::string cause_key(Verdict verdict, const std::string& id) {
  return id.empty() ? std::string(verdict_name(verdict)) : id;
}

}  // namespace

Baseline::Baseline(const std::string& path) : path_(path) {
  for (const Result& result : read_baseline(path)) {
    if (!fails(result.verdict, true)) continue;
    bool& excuses_failures =
        keys_[{result.backend, result.op, result.type, cause_key(result.verdict, result.cause.id)}];
    excuses_failures = excuses_failures || result.verdict != Verdict::open;
  }
}

void Baseline::apply(Report& report) const {
  std::set<std::pair<std::string, std::string>> new_cases;
  for (Result& result : report.results) {
    if (!fails(result.verdict, true)) continue;
    const auto found = keys_.find(
        {result.backend, result.op, result.type, cause_key(result.verdict, result.cause.id)});
    result.in_baseline = found != keys_.end() && (found->second || result.verdict == Verdict::open);
    if (!result.in_baseline) new_cases.emplace(result.backend, result.case_id);
  }
  size_t known = 0;
  for (Finding& finding : report.findings) {
    finding.in_baseline = std::ranges::none_of(finding.case_ids, [&](const std::string& id) {
      return new_cases.contains({finding.backend, id});
    });
    known += finding.in_baseline ? 1 : 0;
  }
  // The whole model goes wrong because of the findings, unless it is a finding itself.
  for (Result& result : report.results) {
    if (report.command != "diff" || !result.nodes.empty() || !fails(result.verdict, true)) continue;
    auto own = report.findings |
               std::views::filter([&](const Finding& f) { return f.backend == result.backend; });
    if (!own.empty() && std::ranges::all_of(own, &Finding::in_baseline)) result.in_baseline = true;
  }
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
