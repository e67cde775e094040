// The end of a search for causes: groups are merged, and each finding gets its smallest example.
#include <numeric>

#include "conformance/causes/cause_search.hpp"
#include "conformance/causes/conditions.hpp"
#include "conformance/causes/direct_tests.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/driver/interruption.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

// For work that only refines a finding, which an interrupted run still reports.
void unless_interrupted(const std::function<void()>& work) {
  try {
    stop_if_interrupted();
    work();
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the caller's next step throws.
  }
}

}  // namespace

// Lower is better. A certain cause counts as general: its case may be part of a wider fault.
int CauseSearch::Group::vagueness() const {
  if (candidates.empty()) return static_cast<int>(Rank::vague) + 1;
  const Rank rank = candidates[0].rival->rank;
  return static_cast<int>(rank == Rank::certain ? Rank::general : rank);
}

// Moves all of a group's cases to a better or larger group of its op, if that explains them too.
void CauseSearch::merge_into_better_group(Group& from) {
  for (Group& to : groups_) {
    const bool is_better =
        std::pair(to.vagueness(), from.size) < std::pair(from.vagueness(), to.size);
    if (to.op != from.op || to.size == 0 || !is_better || to.leaders().size() != 1) continue;
    const Candidate& leader = *to.leaders()[0];
    std::vector<Cause> causes;
    for (const Evidence& evidence : from.kept) {
      const Fit fit = best_variant(evidence, leader.id(), leader.rival).fit;
      if (!fit.holds()) break;
      causes.push_back(fit.cause);
    }
    if (causes.size() != from.size) continue;
    auto cause = causes.begin();
    for (Failure& failure : failures_) {
      if (failure.group != &from) continue;
      examples_.try_emplace({&to, failure.verdict}, examples_.at({&from, failure.verdict}));
      failure.group = &to;
      failure.causes = {{leader.id(), *cause++}};
    }
    to.size += std::exchange(from.size, 0);
    return;
  }
}

// Whether a smaller case fails in the same way.
bool CauseSearch::reproduces(const Failure& failure, const Case& c) {
  const Outcome outcome = subject_.run(c);
  const Cause cause = failure.cause();
  if (outcome.status == Outcome::Status::declined) return false;
  const Expectation expectation = judge_.expect(c);
  const Verdict verdict =
      subject_.leaves_open(c, expectation, outcome, cause) ? Verdict::open : outcome.verdict();
  if (verdict != failure.verdict) return false;
  const bool is_by_order = cause.is("strides-ignored") || cause.is("alignment-assumed");
  if (!outcome.ran()) return is_by_order || failure_cause(c, outcome.cause).id() == cause.id();
  const Evidence evidence(judge_, c, expectation, outcome.outputs);
  if (evidence.judgement().passed()) return false;
  const std::vector<const Candidate*> best = failure.group->leaders();
  if (best.empty())
    return is_by_order || cause.is("broadcast-misread") ||
           cause_without_rival(evidence).id() == cause.id();
  return best_variant(evidence, best[0]->id(), best[0]->rival).fit.holds();
}

void CauseSearch::add_example(Finding& finding, const Example& example, Failure& summary) {
  const Failure& failure = failures_[example.failure];
  const Case& c = example.c;
  const bool is_costly = failure.verdict == Verdict::hang || size_of(c) > most_copied_elements;
  const bool may_die = failure.verdict == Verdict::crash || finding.cause.has(may_trap);
  const auto still_fails = [&](const Case& other) { return reproduces(failure, other); };
  finding.smallest = is_costly ? c : shrunk(judge_, c, still_fails, may_die ? 3 : 250);
  const Expectation expectation = judge_.expect(finding.smallest);
  Outcome outcome = failure.verdict == Verdict::hang || failure.verdict == Verdict::crash
                        ? Outcome{Outcome::Status::crash}
                        : subject_.run(finding.smallest);
  // A race may not show again.
  if (outcome.ran() && compare(expectation, outcome.outputs).passed())
    outcome = {Outcome::Status::error};
  finding.example = example_text(judge_, finding.smallest, expectation, outcome);
  if (size_of(c) > most_copied_elements) return;
  finding.actual = outcome.outputs;
  for (const Expected& e : expectation.outputs) finding.expected.push_back(e.value);
  if (!outcome.ran()) return;
  finding.samples = error_samples(judge_, subject_, finding.smallest);
  summary.conditions = conditions_of(judge_, subject_, c, finding.smallest);
  summary.worst = worst_error({judge_, finding.smallest, expectation, outcome.outputs});
}

std::vector<Finding> CauseSearch::finish() {
  for (Group& group : groups_) {
    if (group.kept.size() == group.size)
      unless_interrupted([&] { merge_into_better_group(group); });
  }
  std::vector<Finding> findings;
  std::vector<std::vector<size_t>> members;
  std::vector<const Example*> shown;
  // Open cases come last, so that they join the finding of a drift with their cause.
  std::vector<size_t> order(failures_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order,
                                [&](size_t i) { return failures_[i].verdict != Verdict::open; });
  for (const size_t i : order) {
    const Failure& failure = failures_[i];
    const Cause cause = failure.cause();
    const auto is_its_finding = [&](const Finding& f) {
      const bool is_alike = f.verdict == failure.verdict ||
                            (f.verdict == Verdict::drift && failure.verdict == Verdict::open);
      return is_alike && f.op == failure.group->op && f.cause.id() == cause.id();
    };
    const size_t place = std::ranges::find_if(findings, is_its_finding) - findings.begin();
    const Example* example = &examples_.at({failure.group, failure.verdict});
    if (place == findings.size()) {
      findings.push_back({subject_.info().name, failure.verdict, failure.group->op, {}, cause});
      members.emplace_back();
      shown.push_back(example);
    }
    if (failure.verdict == findings[place].verdict && example->rank < shown[place]->rank)
      shown[place] = example;
    members[place].push_back(i);
  }
  for (size_t place = 0; place < findings.size(); ++place) {
    Finding& finding = findings[place];
    // The finding has the worst error of its example and of all its cases of that type.
    Failure summary = failures_[shown[place]->failure];
    unless_interrupted([&] { add_example(finding, *shown[place], summary); });
    for (const size_t i : members[place]) {
      Failure& failure = failures_[i];
      failure.conditions = summary.conditions;
      if (failure.dtype == summary.dtype && failure.worst.ulps > summary.worst.ulps)
        summary.worst = failure.worst;
      auto& ids = finding.case_ids;
      ids.insert(i == shown[place]->failure ? ids.begin() : ids.end(), failure.case_id);
      const std::string type = dtype_name(failure.dtype);
      if (std::ranges::count(finding.types, type) == 0) finding.types.push_back(type);
    }
    finding.cause = summary.cause();
  }
  return findings;
}

Finding diagnose(const Judge& judge, Subject& subject, const Case& c, const Outcome& outcome,
                 uint64_t seed) {
  CauseSearch search(judge, subject, seed);
  search.add(c, judge.expect(c), outcome);
  return search.finish().at(0);
}

}  // namespace samewise::conformance
