#include "conformance/reports/baseline.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "conformance/reports/conversion_baseline.hpp"
#include "conformance/reports/conversion_text.hpp"
#include "conformance/reports/faults.hpp"
#include "conformance/reports/json_reader.hpp"
#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"
#include "conformance/reports/writers.hpp"

namespace samewise::conformance {
namespace {

bool fails_with_outputs(Verdict verdict) {
  return verdict == Verdict::drift || verdict == Verdict::open;
}

// The details that describe the wrong elements. An editor may have sorted the keys.
nlohmann::json error_details(const Cause& cause) {
  nlohmann::json details = nlohmann::json::parse(details_json(cause), nullptr, false);
  if (!details.is_object()) return nlohmann::json::object();
  details.erase("variant");
  if (details["conditions"].is_object()) {
    for (const char* key : {"settings", "pass"}) details["conditions"].erase(key);
  }
  if (details["conditions"].empty()) details.erase("conditions");
  return details;
}

// Nothing if the known result has no size, as that of an exact op in `conform` has not.
std::optional<bool> is_no_larger(const Result& result, const Result& known, bool is_diff) {
  if (known.relative > 0 && is_diff) return result.relative <= allowed_growth * known.relative;
  // Past 100%, an error's size is chance.
  if (known.relative > 0 && std::min(result.relative, 1.0) > allowed_growth * known.relative)
    return false;
  if (known.worst > 0) return result.worst > 0 && result.worst <= allowed_growth * known.worst;
  return is_diff && result.relative != 0 ? std::optional(false) : std::nullopt;
}

// A report without the details has only its sentence to compare.
bool has_same_pattern(const Result& result, const Result& known) {
  const nlohmann::json own = error_details(result.cause);
  const nlohmann::json other = error_details(known.cause);
  if (own.empty() || other.empty()) return cause_text(result.cause) == cause_text(known.cause);
  return own == other;
}

// Whether no more elements are wrong, as far as both say.
bool has_no_more_errors(const Result& result, const Result& known) {
  const nlohmann::json::json_pointer wrong("/pattern/wrong");
  const nlohmann::json own = error_details(result.cause);
  const nlohmann::json other = error_details(known.cause);
  return !own.contains(wrong) || !other.contains(wrong) || own[wrong] <= other[wrong];
}

// Of two results with one op and cause id. What the known one does not say, it does not exclude.
bool is_same_fault(const Result& result, const Result& known) {
  const std::string variant = variant_of(known.cause);
  // Corrupt memory kills a process in one way today, and in another tomorrow.
  if (known.verdict != Verdict::crash && !variant.empty() && variant != variant_of(result.cause))
    return false;
  if (!known.onnx_op.empty()) return known.onnx_op == result.onnx_op;
  // One ONNX op's failure must not excuse all others, just since none of them is one op of ours.
  return !known.op.empty() || onnx_op_in(known.case_id) == onnx_op_in(result.case_id);
}

}  // namespace

Baseline::Key Baseline::key_of(const Result& result) {
  return {result.backend, result.op, result.type, std::string(id_or_verdict(result))};
}

Baseline::Baseline(const std::string& path) : path_(path), known_(read_baseline(path)) {
  for (size_t i = 0; i < known_.results.size(); ++i) {
    const Result& known = known_.results[i];
    if (!fails(known.verdict, true)) continue;
    failures_.emplace(key_of(known), i);
    failed_cases_.emplace(std::pair(known.backend, known.case_id), i);
  }
}

bool Baseline::excuses(const Result& result) const {
  const bool is_diff = known_.command == "diff";
  const auto [first, last] = failures_.equal_range(key_of(result));
  const bool is_known = std::any_of(first, last, [&](const auto& entry) {
    const Result& known = known_.results[entry.second];
    if (!is_same_fault(result, known)) return false;
    if (result.verdict == Verdict::open) return true;
    if (known.verdict == Verdict::open) return false;
    if (!result.cause.has(names_no_mechanism)) return true;
    if (result.case_id != known.case_id) return false;
    const std::optional<bool> by_size = is_no_larger(result, known, is_diff);
    return by_size ? *by_size : has_same_pattern(result, known);
  });
  // An earlier suite knew fewer causes, so a failure that it could not explain may have a name now.
  const auto same_case = failed_cases_.find({result.backend, result.case_id});
  if (is_known || known_.suite >= suite_version || same_case == failed_cases_.end())
    return is_known;
  const Result& known = known_.results[same_case->second];
  const bool was_unexplained = known.cause.has(names_no_mechanism) || known.cause.is("wrong-shape");
  return was_unexplained && fails_with_outputs(result.verdict) &&
         (result.verdict == Verdict::open || known.verdict == Verdict::drift) &&
         is_no_larger(result, known, is_diff).value_or(has_no_more_errors(result, known));
}

// On other data, or in wider bounds, a pass says nothing of the known failure.
bool Baseline::has_same_inputs(const Report& report) const {
  const auto name = [](const std::string& path) { return path.substr(path.rfind('/') + 1); };
  return report.command == known_.command && report.seed == known_.seed &&
         report.allow == known_.allow && name(report.model) == name(known_.model);
}

std::vector<Finding> Baseline::fixed_in(const Report& report) const {
  if (!has_same_inputs(report)) return {};
  std::map<std::pair<std::string, std::string>, Verdict> verdicts;
  for (const Result& r : report.results) verdicts[{r.backend, r.case_id}] = r.verdict;
  // In `diff`, nodes that were only wrong together have no result once they are right.
  const auto pass_together = [&](const Finding& known) {
    const Comparison* whole = report.comparison_of(known.backend);
    const auto is_among_known = [&](const std::string& node) {
      return std::ranges::count(known.nodes, node) != 0;
    };
    return whole != nullptr && whole->agreement == Agreement::agree &&
           std::ranges::any_of(
               known.nodes,
               [&](const std::string& node) { return verdicts.contains({known.backend, node}); }) &&
           std::ranges::none_of(report.results, [&](const Result& r) {
             return r.backend == known.backend && !passed(r.verdict) &&
                    std::ranges::any_of(r.nodes, is_among_known);
           });
  };
  std::vector<Finding> fixed;
  for (const Finding& known : known_.findings) {
    const auto is_still_there = [&](const Finding& f) {
      const std::string variant = variant_of(known.cause);
      return f.backend == known.backend && id_or_verdict(f) == id_or_verdict(known) &&
             (known.onnx_op.empty() ? f.op == known.op : f.onnx_op == known.onnx_op) &&
             (variant.empty() || variant == variant_of(f.cause));
    };
    std::vector<std::string> passing;
    bool do_all_pass = true;
    for (const std::string& id : known.case_ids) {
      const auto found = verdicts.find({known.backend, id});
      if (found == verdicts.end() && !pass_together(known)) continue;
      do_all_pass = do_all_pass && (found == verdicts.end() || passed(found->second));
      passing.push_back(id);
    }
    const bool is_conversion = known_.conversion && is_of_conversion(known);
    if (is_conversion) passing = known.case_ids;
    const bool is_fixed = is_conversion ? is_mended_in(report, known)
                                        : !passing.empty() && do_all_pass &&
                                              std::ranges::none_of(report.findings, is_still_there);
    if (!is_fixed) continue;
    // Its example and its numbers are left out, since the baseline may hold the user's data.
    fixed.push_back({.backend = known.backend,
                     .verdict = known.verdict,
                     .op = known.op,
                     .types = known.types,
                     .cause = known.cause,
                     .case_ids = std::move(passing),
                     .onnx_op = known.onnx_op,
                     .nodes = known.nodes,
                     .harm = known.harm});
    if (report.command != "diff") continue;
    fixed.back().cause.stored = {std::string(known.cause.id()),
                                 without_numbers(cause_text(known.cause)), ""};
  }
  return fixed;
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
  for (Finding& finding : report.findings) {
    if (passed(finding.verdict)) continue;
    finding.in_baseline = std::ranges::none_of(finding.case_ids, [&](const std::string& id) {
      return new_cases.contains({finding.backend, id});
    });
  }
  if (report.command == "diff") apply_to_whole_runs(report);
  if (report.conversion) mark_known_conversion(known_, report);
  const auto old = std::ranges::stable_partition(report.findings, is_new);
  const auto known = std::ranges::count(old, true, &Finding::in_baseline);
  report.fixed = fixed_in(report);
  report.baseline_note = fmt::format("Against the baseline {}: {}, {} fixed, {} known.", path_,
                                     counted(report.findings.size() - old.size(), "new finding"),
                                     report.fixed.size(), known);
  if (!has_same_inputs(report))
    report.baseline_note += " It is of another seed, model or mode, so nothing counts as fixed.";
  report.notes.push_back(report.baseline_note);
}

void Baseline::remove_from(Report& report) {
  for (Result& result : report.results) result.in_baseline = false;
  for (Finding& finding : report.findings) finding.in_baseline = false;
  report.fixed.clear();
  if (!report.baseline_note.empty())
    std::erase(report.notes, std::exchange(report.baseline_note, ""));
}

}  // namespace samewise::conformance
