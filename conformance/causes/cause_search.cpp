#include "conformance/causes/cause_search.hpp"

#include "conformance/causes/conditions.hpp"
#include "conformance/causes/direct_tests.hpp"
#include "conformance/causes/earlier_calls.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/causes/isolation.hpp"

namespace samewise::conformance {

// Bounds the search for a fault that no rival explains.
constexpr int most_searches_for_an_op = 24;
constexpr size_t most_kept_for_a_group = 24;

std::vector<const Candidate*> CauseSearch::Group::leaders() const {
  std::vector<const Candidate*> best;
  for (const Candidate& candidate : candidates) {
    if (!best.empty() && candidate.fit.grade < best[0]->fit.grade) best.clear();
    if (best.empty() || candidate.fit.grade == best[0]->fit.grade) best.push_back(&candidate);
  }
  return best;
}

Cause CauseSearch::Failure::cause() const {
  const std::vector<const Candidate*> best = group->leaders();
  Cause found = best.size() > 1 ? Cause{"several"}
                                : causes.at(best.empty() ? group->direct_id : best[0]->id());
  if (best.size() > 1) {
    for (const Candidate* candidate : best) found.parts.push_back(causes.at(candidate->id()));
  } else if (!best.empty()) {
    const Fit& fit = best[0]->fit;
    found.region = fit.grade == Fit::patchy ? Region{Region::scattered} : fit.where;
  }
  if (found.has(describes_errors)) found.worst = worst;
  found.conditions = conditions;
  return found;
}

void CauseSearch::join_direct(Failure& failure, const std::string& op, const Cause& cause) {
  const auto found = std::ranges::find_if(groups_, [&](const Group& group) {
    return group.op == op && group.candidates.empty() && group.direct_id == cause.id();
  });
  failure.group =
      found != groups_.end() ? &*found : &groups_.emplace_back(Group{op, {}, cause.id()});
  failure.causes = {{cause.id(), cause}};
}

// The group keeps the candidates that fit this case too, each with its worst fit so far.
void CauseSearch::join(Failure& failure, Group& group, Candidates fitting,
                       const Evidence& evidence) {
  for (Candidate& candidate : fitting) {
    Cause& cause = failure.causes[candidate.id()] = candidate.fit.cause;
    if (cause.has(describes_errors)) describe_errors(evidence, cause);
    candidate.fit.explained.clear();
    const auto earlier = std::ranges::find(group.candidates, candidate.id(), &Candidate::id);
    if (earlier == group.candidates.end()) continue;
    const bool was_worse = earlier->fit.holds() && earlier->fit.grade >= candidate.fit.grade;
    if (was_worse || !candidate.fit.holds()) candidate = *earlier;
  }
  group.candidates = std::move(fitting);
  failure.group = &group;
}

// Tries the causes that the op has shown already: the vague ones, or the others.
bool CauseSearch::join_known(Failure& failure, const Evidence& evidence, bool vague_ones) {
  for (Group& group : groups_) {
    if (group.op != op_name(evidence.test_case().op) || group.candidates.empty()) continue;
    if ((group.candidates[0].rival->rank == Rank::vague) != vague_ones) continue;
    Candidates fitting;
    for (const Candidate& known : group.candidates) {
      Candidate candidate = best_variant(evidence, known.id(), known.rival);
      if (candidate.fit.holds()) fitting.push_back(std::move(candidate));
    }
    if (fitting.empty()) continue;
    join(failure, group, std::move(fitting), evidence);
    return true;
  }
  return false;
}

bool CauseSearch::join_new(Failure& failure, const Evidence& evidence) {
  const std::string op = op_name(evidence.test_case().op);
  if (++searches_[op] > most_searches_for_an_op) return false;
  std::optional<Evidence> smaller;
  if (size_of(evidence.test_case()) > most_searched_elements) {
    const auto fails = [&](const Case& c) {
      const std::optional<Evidence> trial =
          size_of(c) * 8 < most_searched_elements ? std::nullopt : run_trial(judge_, subject_, c);
      return trial && !trial->judgement().passed();
    };
    if (auto found = run_trial(judge_, subject_, shrunk(judge_, evidence.test_case(), fails, 100)))
      smaller.emplace(std::move(*found));
    searches_[op] += most_searches_for_an_op / 6;
  }
  const Evidence& searched = smaller && !smaller->judgement().passed() ? *smaller : evidence;
  Random& random = randoms_.try_emplace(op, seed_, "fresh inputs").first->second;
  Candidates found = search_rivals(judge_, subject_, searched, random);
  std::erase_if(found, [&](const Candidate& candidate) {
    return &searched != &evidence &&
           best_variant(evidence, candidate.id(), candidate.rival).fit.grade > Fit::partial;
  });
  if (found.empty()) return false;
  // One fault should not get a second, hardly better name for some of its cases.
  if (found[0].rival->rank >= Rank::general && join_known(failure, evidence, true)) return true;
  for (Group& group : groups_) {
    const bool is_same = group.op == op && found.size() == 1 && group.candidates.size() == 1 &&
                         group.candidates[0].id() == found[0].id();
    if (!is_same) continue;
    join(failure, group, std::move(found), searched);
    return true;
  }
  join(failure, groups_.emplace_back(Group{op, {}}), std::move(found), searched);
  return true;
}

// Gives the case that shows the fault, which may be one node of this one.
Case CauseSearch::assign_group(Failure& failure, const Case& c, const Expectation& expectation,
                               const Outcome& outcome) {
  if (const std::optional<Cause> kept = earlier_call_cause(judge_, subject_, c, outcome)) {
    join_direct(failure, op_name(c.op), *kept);
    return c;
  }
  if (const auto primitive = size_of(c) > most_copied_elements
                                 ? std::nullopt
                                 : failing_primitive(judge_, subject_, c, outcome)) {
    return assign_group(failure, primitive->c, judge_.expect(primitive->c), primitive->outcome);
  }
  const std::string op = op_name(c.op);
  const bool may_misread_memory = outcome.ran() || outcome.status == Outcome::Status::crash ||
                                  outcome.cause.is("read-out-of-bounds");
  const std::optional<Cause> by_order =
      may_misread_memory ? memory_order_cause(judge_, subject_, c) : std::nullopt;
  if (by_order || !outcome.ran()) {
    join_direct(failure, op, by_order ? *by_order : failure_cause(c, outcome.cause));
    return c;
  }
  if (size_of(c) > most_copied_elements) {
    join_direct(failure, op, {"large-tensor"});
    return c;
  }
  std::optional<Evidence> evidence = failing_node(judge_, subject_, c, outcome.outputs);
  if (!evidence) {
    evidence.emplace(judge_, c, expectation, outcome.outputs);
  } else if (const auto primitive = failing_primitive(judge_, subject_, evidence->test_case(),
                                                      {.outputs = evidence->outputs()})) {
    return assign_group(failure, primitive->c, judge_.expect(primitive->c), primitive->outcome);
  }
  const Case& shown = evidence->test_case();
  failure.worst = worst_error(*evidence);
  if (!join_known(failure, *evidence, false) && !join_new(failure, *evidence) &&
      !join_known(failure, *evidence, true)) {
    const bool needs_broadcast = computing_nodes(shown) == 1 && !has_model(shown) &&
                                 passes(judge_, subject_, without_broadcasts(judge_, shown));
    const bool reads_wrongly =
        needs_broadcast && evidence->judgement().wrong * 3 > evidence->judgement().count * 2;
    join_direct(failure, op_name(shown.op),
                reads_wrongly ? Cause{"broadcast-misread"} : cause_without_rival(*evidence));
  }
  if (size_of(shown) <= most_searched_elements &&
      failure.group->kept.size() < most_kept_for_a_group) {
    failure.group->kept.push_back(*evidence);
  }
  return shown;
}

void CauseSearch::add(const Case& c, const Expectation& expectation, const Outcome& outcome) {
  Failure failure{c.id, c.dtype};
  Case shown = assign_group(failure, c, expectation, outcome);
  ++failure.group->size;
  const bool is_open = subject_.leaves_open(c, expectation, outcome, failure.cause());
  failure.verdict = is_open ? Verdict::open : outcome.verdict();
  const std::tuple rank(shown.op != c.op, size_of(shown) > most_searched_elements,
                        c.dtype != SW_F32);
  const Example example{std::move(shown), failures_.size(), rank};
  const auto [place, is_new] = examples_.try_emplace({failure.group, failure.verdict}, example);
  if (!is_new && rank < place->second.rank) place->second = example;
  failures_.push_back(std::move(failure));
}

}  // namespace samewise::conformance
