// The end of a subject's diff: findings ranked by their effect, and the verdict on the whole model.
#include "conformance/diff/effect.hpp"
#include "conformance/diff/privacy.hpp"
#include "conformance/diff/subject_diff.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {

// Measuring an effect runs the rest of the model. Beyond one node of each finding that may matter,
// as many are measured as fit in this many elements of intermediate results.
constexpr int64_t effect_budget = 100 << 20;

static bool says_fused(const Cause& cause) {
  return cause.has(implies_fusion) || !cause.conditions.fused_ops.empty() ||
         std::ranges::any_of(cause.parts, says_fused);
}

// Where the model amplifies any rounding, the effect of a drift that is no larger than a sum's
// rounding says nothing of that drift.
bool SubjectDiff::is_lost_in_rounding(const Result& result) const {
  return !amplifiers_.empty() && result.relative < 1e-5;
}

void SubjectDiff::measure_effect(Failure& failure) {
  if (failure.file_part) {
    const Tensors expected = split_.outputs_with({});
    failure.effect =
        !has_all_outputs()
            ? Effect{.kind = Effect::no_outputs}
            : effect_on_output(split_.model(), Distance::between(expected, whole_run_.outputs));
    return;
  }
  Submodel part = split_.submodel(failure.nodes);
  // Without the contract's checks, a subject that breaks it still shows what it computes.
  part.c.is_bulk = true;
  const Verdict verdict = results_[failure.result].verdict;
  failure.effect = Effect{.kind = Effect::no_outputs};
  if (verdict != Verdict::drift && verdict != Verdict::open) return;
  const Outcome outcome = subject_.run(part.c);
  if (outcome.outputs.size() != part.outputs.size()) return;
  failure.effect = effect_of(split_, judge_, part.named(outcome.outputs));
  if (is_all_finite(split_.recorded(part.outputs)) && !is_all_finite(outcome.outputs)) {
    non_finite_.on_backend(failure.nodes.back(), subject_.info().name);
  }
}

void SubjectDiff::update_causes() {
  for (size_t i = 0; i < failures_.size() - unbounded_findings_.size(); ++i) {
    Result& result = results_[failures_[i].result];
    result.verdict = causes_.verdict(i);
    result.cause = causes_.cause(i);
    if (!causes_.onnx_op(i).empty()) result.onnx_op = causes_.onnx_op(i);
  }
}

void SubjectDiff::explain_unbounded_findings() {
  auto failure = failures_.end() - std::ssize(unbounded_findings_);
  for (Finding& finding : unbounded_findings_) {
    Result& result = results_[(failure++)->result];
    finding.onnx_op = result.onnx_op;
    if (finding.actual.empty() || finding.smallest.onnx_model.empty()) continue;
    const std::optional<Cause> cause =
        explain_distance(judge_, subject_, finding.smallest, finding.actual, report_.seed);
    if (cause) result.cause = finding.cause = *cause;
  }
}

// CauseSearch groups by cause. Here a finding is one op's share of such a group, or one subgraph.
std::vector<Finding> SubjectDiff::ranked_findings() {
  std::vector<Finding> findings;
  std::vector<Finding> groups = causes_.finish();
  const size_t searched = groups.size();
  explain_unbounded_findings();
  groups.insert(groups.end(), unbounded_findings_.begin(), unbounded_findings_.end());
  for (size_t place = 0; place < groups.size() && !options_.include_data; ++place) {
    Finding& group = groups[place];
    const auto first = std::ranges::find_if(failures_, [&](const Failure& failure) {
      return results_[failure.result].case_id == group.case_ids.at(0);
    });
    const SameFault same_cause = [&](const Case& c, const Outcome& outcome) {
      return causes_.shown_on(place, c, outcome);
    };
    replace_user_data(
        group, (first->file_part ? *first->file_part : split_.submodel(first->nodes)).c, subject_,
        report_.seed,
        place < searched ? same_cause : error_as_large(group, judge_, subject_, report_.seed));
  }
  update_causes();
  int64_t spare = effect_budget / std::max<int64_t>(split_.recorded_elements(), 1);
  for (const Finding& group : groups) {
    std::map<std::string, std::vector<Failure*>> by_op;
    for (Failure& failure : failures_) {
      const Result& result = results_[failure.result];
      if (std::ranges::count(group.case_ids, result.case_id) == 0) continue;
      by_op[failure.nodes.size() > 1 ? "nodes " + result.case_id : result.op].push_back(&failure);
    }
    for (auto& [key, members] : by_op) {
      std::ranges::stable_sort(members, std::greater{},
                               [&](const Failure* f) { return results_[f->result].relative; });
      for (Failure* member : members) {
        // An `open` node that is close to the reference's can only matter by amplification.
        const bool is_close = group.verdict == Verdict::open && member->nodes.size() == 1 &&
                              std::ranges::binary_search(near_nodes_, member->nodes[0]);
        const bool may_matter = !is_close && !is_lost_in_rounding(results_[member->result]);
        if ((member == members[0] && may_matter) || spare-- > 0) measure_effect(*member);
      }
      std::ranges::stable_sort(members, std::greater{}, [](const Failure* f) {
        return f->effect ? std::pair(f->effect->changes_answer, f->effect->relative)
                         : std::pair(false, -1.0);
      });
      Finding finding = group;
      finding.op = results_[members[0]->result].op;
      finding.onnx_op = results_[members[0]->result].onnx_op;
      finding.case_ids.clear();
      for (const Failure* member : members) {
        const Result& result = results_[member->result];
        finding.case_ids.push_back(result.case_id);
        for (const std::string& node : result.nodes) {
          if (std::ranges::count(finding.nodes, node) == 0) finding.nodes.push_back(node);
        }
      }
      finding.effect = members[0]->effect;
      if (members[0]->nodes.size() > 1 && !says_fused(finding.cause)) {
        finding.cause.conditions.all_nodes = true;
        if (finding.private_cause) finding.private_cause->conditions.all_nodes = true;
      }
      findings.push_back(std::move(finding));
    }
  }
  std::ranges::stable_sort(findings, matters_more);
  return findings;
}

// Adds a finding of its own if the others do not account for it.
Result SubjectDiff::whole_result(std::vector<Finding>& findings) {
  const Tensors expected = split_.outputs_with({});
  Result result{subject_.info().name, "model", "", dtype_name(expected[0].dtype())};
  const auto add_own_finding = [&](Effect effect) {
    // It comes first, whatever its size.
    effect.relative = infinity;
    effect.changes_answer = true;
    findings.insert(findings.begin(), {.backend = result.backend,
                                       .verdict = result.verdict,
                                       .types = {result.type},
                                       .cause = result.cause,
                                       .case_ids = {result.case_id},
                                       .effect = effect});
    if (!options_.include_data) redact(findings[0]);
    return result;
  };
  if (!whole_run_.ran()) {
    result.verdict = whole_run_.verdict();
    result.cause = whole_run_.cause;
    if (result.verdict == Verdict::declined) return result;
    for (const Finding& finding : findings) {
      if (finding.verdict == result.verdict) return result;
      const bool is_open_error = finding.verdict == Verdict::open && finding.actual.empty();
      if (is_open_error && result.verdict == Verdict::error) {
        result.verdict = Verdict::open;
        result.cause = finding.cause;
        return result;
      }
    }
    return add_own_finding({.kind = Effect::no_outputs});
  }
  // The subject's outputs at these places, and the reference's at the others.
  const auto only = [&](const std::vector<size_t>& places) {
    if (!has_all_outputs()) return whole_run_.outputs;
    Tensors outputs = expected;
    for (const size_t k : places) outputs[k] = whole_run_.outputs[k];
    return outputs;
  };
  const auto measure = [&](const std::vector<size_t>& places) {
    result.relative = Distance::largest(expected, only(places)).relative;
    return effect_on_output(split_.model(), Distance::between(expected, only(places)));
  };
  unexplained_outputs_ = unexplained_outputs();
  if (!unexplained_outputs_.empty()) {
    result.verdict = Verdict::drift;
    result.cause = whole_file_cause_;
    return add_own_finding(measure(unexplained_outputs_));
  }
  bool has_unjudged = split_.needed_unimported().has_value();
  std::vector<size_t> harmed;
  std::optional<Finding> worst;
  for (const size_t k : visible_outputs_) {
    has_unjudged = has_unjudged || random_node_at(k);
    const std::vector<Finding> own = findings_at(findings, k);
    if (own.empty() || random_node_at(k)) continue;
    const bool is_harmless = own[0].verdict == Verdict::open || own[0].effect_size() == 0;
    if (is_harmless && (model_explains(k) || !is_search_complete_)) continue;
    harmed.push_back(k);
    if (!worst || matters_more(own[0], *worst)) worst = own[0];
  }
  if (has_unjudged && (!worst || worst->verdict == Verdict::open)) {
    result.verdict = Verdict::declined;
    result.cause = {"not-judged/whole"};
  } else if (worst) {
    result.verdict = worst->verdict == Verdict::open ? Verdict::open : Verdict::drift;
    result.cause = {.entry = worst->cause.id().empty() ? "unknown" : worst->cause.entry,
                    .effect = measure(harmed)};
  } else if (Distance::largest(expected, whole_run_.outputs).relative > 0) {
    result.verdict = Verdict::within_bound;
  }
  return result;
}

void SubjectDiff::add_to_report(const std::vector<Finding>& findings) {
  is_finished_ = true;
  for (Result& result : results_) result.cause.is_redacted = !options_.include_data;
  report_.subjects.push_back(subject_.info());
  report_.results.insert(report_.results.end(), results_.begin(), results_.end());
  report_.findings.insert(report_.findings.end(), findings.begin(), findings.end());
}

void SubjectDiff::finish_early() {
  if (is_finished_) return;
  std::vector<Finding> findings = causes_.finish();
  for (Finding& finding : findings) {
    finding.nodes = finding.case_ids;
    if (!options_.include_data) redact(finding);
  }
  update_causes();
  add_to_report(findings);
}

void SubjectDiff::finish() {
  std::vector<Finding> findings = ranked_findings();
  const Result whole = whole_result(findings);
  report_.comparisons.push_back(compare_whole(findings));
  // The results that failed come first, in the order of their findings.
  std::map<std::string, size_t> ranks;
  for (const Finding& finding : findings) {
    for (const std::string& id : finding.case_ids) ranks.emplace(id, ranks.size());
  }
  std::ranges::stable_sort(results_, {}, [&](const Result& result) {
    return ranks.contains(result.case_id) ? ranks.at(result.case_id) : ranks.size();
  });
  results_.insert(results_.begin(), whole);
  add_to_report(findings);
}

}  // namespace samewise::conformance
