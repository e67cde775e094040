// The end of a search for causes: groups are merged, and each finding gets its smallest example.
#include <numeric>

#include "conformance/causes/cause_search.hpp"
#include "conformance/causes/conditions.hpp"
#include "conformance/causes/direct_tests.hpp"
#include "conformance/causes/earlier_calls.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/causes/fault_key.hpp"
#include "conformance/causes/input_classes.hpp"
#include "conformance/causes/onnx_edits.hpp"
#include "conformance/driver/interruption.hpp"
#include "conformance/latitude/latitude.hpp"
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

// A description starts with its output's name, which changes as other outputs are dropped.
bool have_the_same_words(const Cause& a, const Cause& b, bool is_description) {
  const int first = is_description ? 1 : 0;
  return a.entry->key == b.entry->key &&
         std::equal(a.arguments.begin() + first, a.arguments.end(), b.arguments.begin() + first);
}

// Says where the wrong elements of an unexplained case lie, before it is shrunk to one of them.
void locate(const Judge& judge, Subject& subject, const Case& c, Cause& unknown, Random& random) {
  if (!unknown.is("unknown") || !c.earlier_calls.empty()) return;
  const std::optional<Evidence> evidence = run_trial(judge, subject, c);
  unknown.arguments[0] = evidence ? locate_errors(judge, subject, *evidence, random) : "";
  if (!unknown.arguments[0].empty()) unknown.entry = find_cause("unknown/located");
}

}  // namespace

// Lower is better. A certain cause counts as general: its case may be part of a wider fault.
int CauseSearch::Group::vagueness() const {
  constexpr int vague = static_cast<int>(Rank::vague);
  if (kind == Kind::nearby)
    return static_cast<int>(known.is_elaborate ? Rank::derived : Rank::specific);
  if (kind != Kind::rivals) return kind == Kind::described ? vague : vague + 1;
  const Rank rank = candidates[0].rival->rank;
  return static_cast<int>(rank == Rank::certain ? Rank::general : rank);
}

// To a better or larger group of the op, if that explains them too. Cases that have a mechanism go
// all together or not at all, and the others one by one.
void CauseSearch::move_to_better_groups(Group& from) {
  const bool has_mechanism = from.kind == Group::Kind::rivals || from.kind == Group::Kind::nearby;
  for (Group& to : groups_) {
    const bool is_better =
        std::pair(to.vagueness(), from.size) < std::pair(from.vagueness(), to.size);
    const bool takes_others = to.kind != Group::Kind::direct && to.leaders().size() <= 1;
    // A vague rival fits whatever a description does, and says less.
    const bool says_less = from.kind == Group::Kind::described && to.kind == Group::Kind::rivals &&
                           to.vagueness() == from.vagueness() &&
                           from.known.cause.has(names_no_mechanism);
    if (to.op != from.op || to.size == 0 || !is_better || !takes_others || says_less) continue;
    std::vector<std::pair<Failure*, Causes>> moved;
    for (Failure& failure : failures_) {
      if (failure.group != &from) continue;
      std::optional<Causes> causes =
          failure.kept ? causes_in(to, failure.kept->of(to)) : std::nullopt;
      if (causes) moved.emplace_back(&failure, std::move(*causes));
      if (!causes && has_mechanism) break;
    }
    if (has_mechanism && moved.size() != from.size) continue;
    for (auto& [failure, causes] : moved) {
      failure->group = &to;
      failure->causes = std::move(causes);
      failure->example = failure->kept->of(to).test_case();
    }
    to.size += moved.size();
    from.size -= moved.size();
  }
}

// What is said of another case, if it fails in the same way.
std::optional<CauseSearch::Causes> CauseSearch::reproduced(const Failure& failure, const Case& c,
                                                           const Outcome& outcome) {
  if (outcome.status == Outcome::Status::declined) return std::nullopt;
  const Cause cause = failure.cause();
  const Expectation expectation = expectation_for(judge_, subject_, c);
  if (outcome.ran() && compare(expectation, outcome.outputs).passed()) return std::nullopt;
  const Verdict verdict =
      subject_.leaves_open(c, expectation, outcome, cause) ? Verdict::open : outcome.verdict();
  if (verdict != failure.verdict) return std::nullopt;
  const Group& group = *failure.group;
  if (cause.is("strides-ignored") || cause.is("alignment-assumed")) return failure.causes;
  if (std::optional<Cause> kept = earlier_call_cause(judge_, subject_, c, outcome))
    return kept->id() == cause.id() ? std::optional(Causes{{"", *kept}}) : std::nullopt;
  if (!outcome.ran()) {
    Cause own = failure_cause(c, outcome.cause);
    if (group.kind != Group::Kind::direct || failure_key(own) != group.known.key) return {};
    return Causes{{"", std::move(own)}};
  }
  if (cause.is("broadcast-misread")) return failure.causes;
  if (group.kind == Group::Kind::direct) {
    if (const std::optional<bool> is_needed = needs_input_class(judge_, subject_, c, cause))
      return *is_needed ? std::optional(failure.causes) : std::nullopt;
  }
  const Evidence evidence(judge_, c, expectation, outcome.outputs, given_to(subject_));
  std::optional<Causes> causes = causes_in(group, evidence);
  if (causes || group.kind != Group::Kind::described || evidence.judgement().count > 8)
    return causes;
  // A few elements bear a description out only with the help of fresh inputs.
  for (const DescriptionKind kind : {DescriptionKind::plain, DescriptionKind::related}) {
    const std::optional<Cause> own =
        search_descriptions(judge_, subject_, evidence, kind, effort_on(group.op).random);
    if (own && own->id() == cause.id()) return Causes{{"", *own}};
  }
  return std::nullopt;
}

// Shrinks the case. A cause that has no pattern is then put in the words of what is left.
void CauseSearch::add_example(Finding& finding, const Case& c, Failure& summary) {
  const bool kills = summary.verdict == Verdict::hang || summary.verdict == Verdict::crash;
  const bool is_huge = size_of(c) > most_copied_elements;
  const bool may_die = kills || finding.cause.has(may_trap);
  const bool is_description = summary.group->kind == Group::Kind::described;
  Causes latest = summary.causes;
  const auto still_fails = [&](const Case& other) {
    std::optional<Causes> causes = reproduced(summary, other, subject_.run(other));
    // An axis or a value in the sentence has to hold for the first case and the example alike.
    if (!causes || (!summary.group->is_of_steps() &&
                    !have_the_same_words(causes->at(""), latest.at(""), is_description))) {
      return false;
    }
    latest = std::move(*causes);
    return true;
  };
  const bool is_runner = subject_.info().is_runner;
  if (summary.verdict == Verdict::hang || is_huge || !c.earlier_calls.empty()) {
    finding.smallest = c;
  } else if (has_model(c) && (is_runner || !summary.group->is_of_steps())) {
    finding.smallest = onnx_shrunk(c, still_fails,
                                   kills                              ? 4
                                   : summary.verdict == Verdict::open ? 16
                                                                      : 48);
  } else {
    finding.smallest = shrunk(judge_, c, still_fails, may_die ? 3 : is_runner ? 100 : 250);
  }
  if (summary.group->kind != Group::Kind::rivals && !finding.cause.has(describes_errors))
    summary.causes = latest;

  const Expectation expectation = expectation_for(judge_, subject_, finding.smallest);
  Outcome outcome = kills ? Outcome{Outcome::Status::crash} : subject_.run(finding.smallest);
  // A race may not show again.
  if (outcome.ran() && compare(expectation, outcome.outputs).passed())
    outcome = {Outcome::Status::error};
  finding.example =
      example_text(judge_, finding.smallest, expectation, outcome,
                   summary.onnx_op.empty() && !is_runner ? Spelling::own : Spelling::onnx);
  if (is_huge) return;
  finding.actual = outcome.outputs;
  for (const Expected& e : expectation.outputs) finding.expected.push_back(e.value);
  if (!outcome.ran()) return;
  finding.samples = error_samples(judge_, subject_, finding.smallest);
  summary.worst = worst_error({judge_, finding.smallest, expectation, outcome.outputs});
}

void CauseSearch::add_conditions(const Finding& finding, const Case& original, Failure& summary) {
  const Case& c = finding.smallest;
  if (summary.verdict == Verdict::hang || size_of(c) > most_copied_elements) return;
  // An edit clears the earlier calls, without which such a case passes in any event.
  const bool can_edit = c.earlier_calls.empty();
  Conditions& conditions = summary.conditions;
  if (can_edit && !finding.actual.empty())
    conditions = conditions_of(judge_, subject_, original, c);
  const auto is_right = [&](const Case& other, const Outcome& outcome) {
    if (!outcome.ran()) return false;
    const Expectation expectation = expectation_for(judge_, subject_, other);
    return compare(expectation, outcome.outputs).passed() ||
           (summary.verdict != Verdict::open &&
            subject_.leaves_open(other, expectation, outcome, {}));
  };
  if (can_edit && summary.verdict != Verdict::open && (subject_.info().is_runner || has_model(c))) {
    // Each crash costs a new worker.
    int crashes = 0;
    conditions.settings = needed_settings(c, [&](const Case& other) {
      if (crashes >= 2) return false;
      const Outcome outcome = subject_.run(other);
      crashes += outcome.status == Outcome::Status::crash ? 1 : 0;
      return is_right(other, outcome);
    });
  }
  conditions.pass =
      subject_.faulty_pass(c, [&](const Outcome& outcome) { return is_right(c, outcome); });
}

std::vector<Finding> CauseSearch::finish() {
  for (Group& group : groups_) unless_interrupted([&] { move_to_better_groups(group); });
  std::vector<Finding> findings;
  std::vector<std::vector<size_t>> members;
  std::vector<size_t> shown;
  std::map<std::tuple<std::string, std::string, std::string, Verdict>, size_t> places;
  // Open cases come last, so that they join the finding of a drift with their cause.
  std::vector<size_t> order(failures_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order,
                                [&](size_t i) { return failures_[i].verdict != Verdict::open; });
  for (const size_t i : order) {
    const Failure& failure = failures_[i];
    const Cause cause = failure.cause();
    std::tuple key(failure.group->op, std::string(cause.id()), cause.key, Verdict::drift);
    if (failure.verdict != Verdict::open || !places.contains(key))
      std::get<3>(key) = failure.verdict;
    const size_t place = places.try_emplace(key, findings.size()).first->second;
    if (place == findings.size()) {
      findings.push_back({.backend = subject_.info().name,
                          .verdict = failure.verdict,
                          .cause = cause,
                          .onnx_op = failure.onnx_op});
      members.emplace_back();
      shown.push_back(i);
    }
    const Failure& best = failures_[shown[place]];
    if (failure.verdict == findings[place].verdict && failure.example &&
        (!best.example || failure.rank() < best.rank())) {
      shown[place] = i;
    }
    members[place].push_back(i);
  }
  for (size_t place = 0; place < findings.size(); ++place) {
    Finding& finding = findings[place];
    // The finding has the worst error of its example and of all its cases of that type.
    Failure& summary = summaries_.emplace_back(failures_[shown[place]]);
    finding.op = op_name(summary.example->op);
    unless_interrupted([&] {
      if (summary.verdict == Verdict::drift && !summary.onnx_op.empty() && !summary.is_large &&
          summary.group->kind == Group::Kind::direct) {
        locate(judge_, subject_, *summary.example, summary.causes.at(""),
               effort_on(summary.onnx_op).random);
      }
      add_example(finding, *summary.example, summary);
      add_conditions(finding, *summary.example, summary);
    });
    for (const size_t i : members[place]) {
      Failure& failure = failures_[i];
      failure.conditions = summary.conditions;
      if (failure.dtype == summary.dtype && failure.worst.ulps > summary.worst.ulps)
        summary.worst = failure.worst;
      auto& ids = finding.case_ids;
      ids.insert(i == shown[place] ? ids.begin() : ids.end(), failure.case_id);
      const std::string type = dtype_name(failure.dtype);
      if (std::ranges::count(finding.types, type) == 0) finding.types.push_back(type);
    }
    finding.cause = summary.cause();
  }
  return findings;
}

std::optional<Finding> CauseSearch::shown_on(size_t finding, const Case& c,
                                             const Outcome& outcome) {
  Failure summary = summaries_.at(finding);
  std::optional<Causes> causes = reproduced(summary, c, outcome);
  if (!causes) return std::nullopt;
  // How many elements are wrong, and where, is told of the first case. It gives no number away.
  if (const Cause first = summary.cause();
      first.is("unknown") && first.pattern && causes->contains("")) {
    Cause& own = causes->at("");
    own.entry = first.entry;
    own.arguments = first.arguments;
    own.pattern = ErrorPattern{first.pattern->wrong, first.pattern->count, first.pattern->region};
  }
  summary.causes = std::move(*causes);
  summary.worst = {};
  Finding found{.verdict = summary.verdict, .cause = summary.cause()};
  add_example(found, c, summary);
  found.cause = summary.cause();
  return found;
}

Finding diagnose(const Judge& judge, Subject& subject, const Case& c, const Outcome& outcome,
                 uint64_t seed) {
  CauseSearch search(judge, subject, seed);
  search.add(c, expectation_for(judge, subject, c), outcome);
  return search.finish().at(0);
}

std::optional<Cause> explain_distance(const Judge& judge, Subject& subject, const Case& c,
                                      const Tensors& outputs, uint64_t seed) {
  // In place of the bounds, a small share of the distance that was found.
  const Tensors truth = judge.compute(c);
  const double share = std::min(Distance::largest(truth, outputs).relative, 1.0) / 64;
  Expectation near;
  for (const Tensor& value : truth) {
    const Numbers numbers = numbers_of(value);
    double largest = 0;
    for (const double x : numbers)
      largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
    near.outputs.push_back(is_float(value.dtype())
                               ? around(value.dtype(), value.shape(), numbers,
                                        Numbers(numbers.size(), share * largest))
                               : exactly(value));
  }
  const Evidence evidence(judge, c, std::move(near), outputs, given_to(subject));
  if (evidence.judgement().passed()) return std::nullopt;
  Random random(seed, "fresh inputs");
  if (auto plain = search_descriptions(judge, subject, evidence, DescriptionKind::plain, random))
    return plain;
  if (std::optional<Explanation> nearby = search_nearby(judge, subject, evidence, random)) {
    nearby->cause.key = nearby->key;
    return nearby->cause;
  }
  return search_descriptions(judge, subject, evidence, DescriptionKind::related, random);
}

}  // namespace samewise::conformance
