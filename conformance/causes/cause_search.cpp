#include "conformance/causes/cause_search.hpp"

#include <fmt/ranges.h>

#include "conformance/causes/conditions.hpp"
#include "conformance/causes/direct_tests.hpp"
#include "conformance/causes/earlier_calls.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/causes/fault_key.hpp"
#include "conformance/causes/input_classes.hpp"
#include "conformance/causes/onnx_edits.hpp"
#include "conformance/causes/onnx_isolation.hpp"
#include "conformance/causes/onnx_program.hpp"
#include "conformance/latitude/latitude.hpp"
#include "conformance/reports/harm.hpp"

namespace samewise::conformance {

// These bound the search for a fault that nothing explains. A runner has hundreds of ops.
constexpr int most_searches_for_an_op = 24;
constexpr int most_in_vain_on_drift = 8;
constexpr int most_in_vain_on_open = 3;
constexpr int most_index_maps_for_an_op = 4;
constexpr size_t most_kept_for_a_group = 24;

static std::string joined_ops(const Case& c) {
  return fmt::format("{}", fmt::join(onnx_ops_of(c), " + "));
}

// One formula, which says more than that some attribute is misread.
static bool is_a_formula(const Candidates& found) {
  constexpr std::string_view loose[] = {"wrong-axis", "epsilon-ignored", "scale-ignored"};
  return !found.empty() && found[0].rival->rank <= Rank::specific &&
         std::ranges::count(loose, found[0].id()) == 0;
}

// Of a node that is several steps, its schema knows the operands and attributes better.
static bool needs_no_schema(const Candidates& found, const Case& c) {
  if (!is_a_formula(found) || found.size() > 1 || !found[0].fit.holds()) return false;
  const Rival& rival = *found[0].rival;
  return computing_nodes(c) == 1 ||
         (rival.holds_inside && rival.rank != Rank::certain && onnx_ops_of(c).size() == 1);
}

// Of the many values that an attribute may have, one fits a small case by chance more easily than
// a formula does.
static bool says_more(const Explanation& nearby, const Candidates& found) {
  if (found.empty() || found[0].rival->rank > Rank::specific) return true;
  return !nearby.is_elaborate && !(is_a_formula(found) && nearby.cause.id() == "attribute-misread");
}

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
  Cause found = best.size() > 1 ? Cause{"several"} : causes.at(best.empty() ? "" : best[0]->id());
  if (best.size() > 1) {
    for (const Candidate* candidate : best) found.parts.push_back(causes.at(candidate->id()));
  } else if (!best.empty()) {
    const Fit& fit = best[0]->fit;
    found.region = fit.grade == Fit::patchy ? Region{Region::scattered} : fit.where;
  }
  if (step != 0 && best.size() == 1 && !best[0]->rival->holds_inside)
    found.message = "in the " + op_name(step) + " that is a step of this node";
  if (found.has(describes_errors)) found.worst = worst;
  if (group->kind == Group::Kind::nearby || found.id().empty()) found.key = group->known.key;
  found.conditions = conditions;
  return found;
}

std::string CauseSearch::op_of(const Failure& failure, const Case& c) {
  return failure.onnx_op.empty() ? op_name(c.op) : failure.onnx_op;
}

CauseSearch::Effort& CauseSearch::effort_on(const std::string& op) {
  return efforts_.try_emplace(op, Effort{Random(seed_, "fresh inputs")}).first->second;
}

void CauseSearch::join(Failure& failure, const std::string& op, Group::Kind kind,
                       Explanation explanation) {
  failure.causes = {{"", explanation.cause}};
  const auto found = std::ranges::find_if(groups_, [&](const Group& group) {
    return group.op == op && group.kind == kind && group.known.key == explanation.key;
  });
  failure.group = found != groups_.end()
                      ? &*found
                      : &groups_.emplace_back(Group{op, kind, {}, std::move(explanation)});
}

void CauseSearch::join_direct(Failure& failure, const Case& c, Cause cause) {
  std::string key = failure_key(cause);
  join(failure, op_of(failure, c), Group::Kind::direct, {std::move(cause), std::move(key)});
  failure.example = c;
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

// What the group's explanation says of another failure, if it explains that too.
std::optional<CauseSearch::Causes> CauseSearch::causes_in(const Group& group,
                                                          const Evidence& evidence) const {
  std::optional<Cause> cause;
  if (group.kind == Group::Kind::rivals) {
    Causes causes;
    for (const Candidate* leader : group.leaders()) {
      Fit fit = best_variant(evidence, leader->id(), leader->rival).fit;
      if (!fit.holds()) return std::nullopt;
      if (fit.cause.has(describes_errors)) describe_errors(evidence, fit.cause);
      causes[leader->id()] = fit.cause;
    }
    return causes;
  }
  if (group.kind == Group::Kind::nearby) {
    if (const auto same = also_explains(judge_, group.known, evidence)) cause = same->cause;
  } else if (group.kind == Group::Kind::described) {
    cause = described_alike(group.known.cause, evidence);
  } else if (Cause plain = cause_without_rival(evidence); plain.id() == group.known.cause.id()) {
    cause = std::move(plain);
  }
  return cause ? std::optional(Causes{{"", *cause}}) : std::nullopt;
}

// Tries the rivals of these ranks that the op has shown already. Nearby programs count as specific.
bool CauseSearch::join_known(Failure& failure, const Isolated& isolated, Rank best, Rank worst) {
  const std::string op = op_of(failure, isolated.steps->test_case());
  for (Group& group : groups_) {
    if (group.op != op || group.kind != Group::Kind::nearby || best > Rank::specific) continue;
    std::optional<Causes> causes = causes_in(group, *isolated.nodes);
    if (!causes) continue;
    failure.group = &group;
    failure.causes = std::move(*causes);
    return true;
  }
  for (Group& group : groups_) {
    if (group.op != op || group.kind != Group::Kind::rivals) continue;
    const Rank rank = group.candidates[0].rival->rank;
    if (rank < best || rank > worst) continue;
    Candidates fitting;
    for (const Candidate& known : group.candidates) {
      Candidate candidate = best_variant(*isolated.steps, known.id(), known.rival);
      if (candidate.fit.holds()) fitting.push_back(std::move(candidate));
    }
    if (fitting.empty()) continue;
    join(failure, group, std::move(fitting), *isolated.steps);
    return true;
  }
  return false;
}

bool CauseSearch::join_described(Failure& failure, const Isolated& isolated, DescriptionKind kind) {
  const std::string op = op_of(failure, isolated.steps->test_case());
  const std::optional<Cause> cause =
      search_descriptions(judge_, subject_, *isolated.nodes, kind, effort_on(op).random);
  if (cause) join(failure, op, Group::Kind::described, {*cause, std::string(cause->id())});
  return cause.has_value();
}

bool CauseSearch::join_by_inputs(Failure& failure, const Evidence& evidence) {
  const Case& c = evidence.test_case();
  if (failure.onnx_op.empty() || evidence.judgement().fault != Judgement::Fault::bound ||
      is_left_open(subject_, evidence)) {
    return false;
  }
  const std::optional<Cause> cause =
      input_class_cause(judge_, subject_, c, effort_on(failure.onnx_op).random);
  if (cause) join_direct(failure, c, *cause);
  return cause.has_value();
}

// A large case is shrunk first, into `smaller`.
Candidates CauseSearch::new_rivals(const Evidence& evidence, Effort& effort,
                                   std::optional<Evidence>& smaller) {
  const Case& c = evidence.test_case();
  if (evidence.expectation().has_own_algorithm) return {};
  if (size_of(c) > most_searched_elements) {
    const auto fails = [&](const Case& other) {
      if (size_of(other) * 8 < most_searched_elements) return false;
      const std::optional<Evidence> trial = run_trial(judge_, subject_, other);
      return trial && !trial->judgement().passed();
    };
    const bool keeps_model = subject_.info().is_runner && has_model(c);
    std::optional<Evidence> found = run_trial(
        judge_, subject_, keeps_model ? onnx_shrunk(c, fails, 60) : shrunk(judge_, c, fails, 100));
    if (found && !found->judgement().passed()) smaller.emplace(std::move(*found));
    effort.searches += most_searches_for_an_op / 6;
  }
  Candidates found = search_rivals(judge_, subject_, smaller ? *smaller : evidence, effort.random);
  std::erase_if(found, [&](const Candidate& candidate) {
    return smaller &&
           best_variant(evidence, candidate.id(), candidate.rival).fit.grade > Fit::partial;
  });
  return found;
}

bool CauseSearch::join_new(Failure& failure, const Isolated& isolated) {
  const std::string op = op_of(failure, isolated.steps->test_case());
  const Evidence& nodes = *isolated.nodes;
  const bool is_onnx = !failure.onnx_op.empty();
  const bool is_open = is_onnx && is_left_open(subject_, nodes);
  Effort& effort = effort_on(op + (is_open ? ", open" : ""));
  const int most_in_vain = is_open ? most_in_vain_on_open : most_in_vain_on_drift;
  if (++effort.searches > most_searches_for_an_op || (is_onnx && effort.in_vain >= most_in_vain))
    return false;
  std::optional<Evidence> smaller;
  Candidates found = new_rivals(*isolated.steps, effort, smaller);

  if (is_onnx && !is_open && !needs_no_schema(found, nodes.test_case())) {
    std::optional<Explanation> nearby = search_nearby(judge_, subject_, nodes, effort.random);
    // Some value of an attribute may leave an op nothing to do, at these very shapes.
    if (nearby && nearby->cause.id() == "attribute-misread") {
      const std::optional<Cause> cause =
          search_descriptions(judge_, subject_, nodes, DescriptionKind::related, effort.random);
      if (cause && cause->id() == "input-passed-through") {
        join(failure, op, Group::Kind::described, {*cause, std::string(cause->id())});
        return true;
      }
    }
    if (nearby && says_more(*nearby, found)) {
      join(failure, op, Group::Kind::nearby, std::move(*nearby));
      return true;
    }
  }
  effort.in_vain += found.empty() ? 1 : 0;
  if (found.empty()) return false;
  const Rank rank = found[0].rival->rank;
  if (rank == Rank::vague && join_described(failure, isolated, DescriptionKind::related))
    return true;
  // One fault should not get a second, hardly better name for some of its cases.
  if (rank >= Rank::general && join_known(failure, isolated, Rank::vague, Rank::vague)) return true;
  const auto same = std::ranges::find_if(groups_, [&](const Group& group) {
    return group.op == op && found.size() == 1 && group.candidates.size() == 1 &&
           group.candidates[0].id() == found[0].id();
  });
  join(failure,
       same != groups_.end() ? *same : groups_.emplace_back(Group{op, Group::Kind::rivals}),
       std::move(found), smaller ? *smaller : *isolated.steps);
  return true;
}

// From what is cheapest and says the most, to what says the least.
void CauseSearch::explain(Failure& failure, const Isolated& isolated) {
  const Evidence& steps = *isolated.steps;
  const Case& shown = steps.test_case();
  failure.worst = worst_error(steps);
  // A sum of no terms leaves no room for another cause, whatever it gives.
  const bool has_no_terms = std::ranges::any_of(
      shown.sources, [](const Source& source) { return source.tensor.count() == 0; });
  const auto describe = [&](DescriptionKind kind) {
    return join_described(failure, isolated, kind);
  };
  // One label for all may be what a wrong threshold makes of the scores beside it.
  const Tensors& outputs = steps.outputs();
  const size_t wrong = steps.judgement().output;
  const bool is_label = !failure.onnx_op.empty() && outputs.size() > 1 && wrong < outputs.size() &&
                        failure.onnx_op.ends_with("Classifier") &&
                        is_integer(outputs[wrong].dtype());
  const bool is_searched_first = has_no_terms || is_label;
  const auto join_by_index_map = [&] {
    if (failure.onnx_op.empty() || is_left_open(subject_, *isolated.nodes)) return false;
    Effort& effort = effort_on(failure.onnx_op + ", index maps");
    if (++effort.searches > most_index_maps_for_an_op) return false;
    std::optional<Explanation> map =
        read_index_map(judge_, subject_, *isolated.nodes, effort.random);
    if (map) join(failure, failure.onnx_op, Group::Kind::nearby, *map);
    return map.has_value();
  };
  const bool is_explained = join_known(failure, isolated, Rank::certain, Rank::general) ||
                            (!is_searched_first && describe(DescriptionKind::plain)) ||
                            join_new(failure, isolated) ||
                            (is_searched_first && describe(DescriptionKind::plain)) ||
                            describe(DescriptionKind::related) ||
                            join_known(failure, isolated, Rank::vague, Rank::vague) ||
                            join_by_inputs(failure, steps) || join_by_index_map();
  if (!is_explained) {
    const bool reads_wrongly = steps.judgement().wrong * 3 > steps.judgement().count * 2 &&
                               computing_nodes(shown) == 1 && !has_model(shown) &&
                               passes(judge_, subject_, without_broadcasts(judge_, shown));
    if (reads_wrongly || !describe(DescriptionKind::partial))
      join_direct(failure, shown,
                  reads_wrongly ? Cause{"broadcast-misread"} : cause_without_rival(steps));
  }
  failure.example = isolated.of(*failure.group).test_case();
  if (size_of(isolated.nodes->test_case()) <= most_searched_elements &&
      failure.group->size < most_kept_for_a_group) {
    failure.kept = isolated;
  }
}

bool CauseSearch::assign_without_rivals(Failure& failure, const Case& c, const Outcome& outcome) {
  const bool may_misread_memory = outcome.ran() || outcome.status == Outcome::Status::crash ||
                                  outcome.cause.is("read-out-of-bounds");
  std::optional<Cause> cause =
      may_misread_memory ? memory_order_cause(judge_, subject_, c) : std::nullopt;
  if (!cause && !outcome.ran()) cause = failure_cause(c, outcome.cause);
  if (!cause && size_of(c) > most_copied_elements) cause = Cause{"large-tensor"};
  if (cause) join_direct(failure, c, *cause);
  return cause.has_value();
}

// A runner never saw our nodes, but an op inside a Loop or an If can only be taken out as one.
std::optional<Evidence> CauseSearch::failing_step(const Case& c, const Outcome& outcome) {
  if (!subject_.info().is_runner) return failing_node(judge_, subject_, c, outcome.outputs);
  const std::optional<OnnxProgram> program = OnnxProgram::of(c);
  const onnx::Names inner = program ? ops_in_bodies(program->definition) : onnx::Names();
  if (inner.empty() || c.nodes.size() > 256) return std::nullopt;
  std::optional<Evidence> step = failing_node(judge_, subject_, c, outcome.outputs);
  const bool is_its_own =
      step && !onnx_op_doing(step->test_case().op, inner).empty() && !is_left_open(subject_, *step);
  return is_its_own ? std::move(step) : std::nullopt;
}

void CauseSearch::assign_group(Failure& failure, const Case& c, const Expectation& expectation,
                               const Outcome& outcome) {
  const auto narrow_to = [&](const Case& part, const Outcome& its) {
    failure.is_isolated = true;
    assign_group(failure, part, expectation_for(judge_, subject_, part), its);
  };
  const bool is_runner = subject_.info().is_runner;
  const bool is_huge = size_of(c) > most_copied_elements;
  if (!is_huge && (is_runner || (has_model(c) && failure.onnx_op.empty())))
    failure.onnx_op = joined_ops(c);
  if (!c.earlier_calls.empty()) {
    if (const std::optional<Cause> kept = earlier_call_cause(judge_, subject_, c, outcome))
      return join_direct(failure, c, *kept);
    Case alone = c;
    alone.earlier_calls.clear();
    const Outcome its = outcome.status == Outcome::Status::hang ? outcome : subject_.run(alone);
    if (its.status == outcome.status && !(its.ran() && compare(expectation, its.outputs).passed()))
      return narrow_to(alone, its);
    // An earlier call fails, or moves the last one by very little.
    return join_direct(failure, c,
                       outcome.ran()
                           ? cause_without_rival({judge_, c, expectation, outcome.outputs})
                           : outcome.cause);
  }
  if (is_huge) return assign_isolated(failure, c, expectation, outcome);
  const bool is_pattern = !is_runner && has_model(c) && onnx_ops_of(c).size() > 1;
  if (is_pattern && outcome.ran()) {
    // A plugin's fault in one op of ours is one finding, whichever patterns hold that op.
    if (const std::optional<Cause> by_order = memory_order_cause(judge_, subject_, c)) {
      failure.onnx_op.clear();
      return join_direct(failure, c, *by_order);
    }
    if (const std::optional<Evidence> step = failing_node(judge_, subject_, c, outcome.outputs)) {
      failure.onnx_op.clear();
      return narrow_to(step->test_case(), {.outputs = step->outputs()});
    }
  }
  if (!is_runner && !is_pattern) {
    if (const std::optional<FailedPart> part = failing_primitive(judge_, subject_, c, outcome))
      return narrow_to(part->c, part->outcome);
  } else if (const auto part = failing_onnx_nodes(judge_, subject_, c, expectation, outcome)) {
    failure.is_isolated = true;
    failure.is_excused = part->excuses_the_whole;
    failure.onnx_op = is_pattern && part->c.op != 0 ? "" : joined_ops(part->c);
    return assign_isolated(failure, part->c, expectation_for(judge_, subject_, part->c),
                           part->outcome);
  }
  assign_isolated(failure, c, expectation, outcome);
}

void CauseSearch::assign_isolated(Failure& failure, const Case& c, const Expectation& expectation,
                                  const Outcome& outcome) {
  if (assign_without_rivals(failure, c, outcome)) return;
  std::optional<Evidence> step = failing_step(c, outcome);
  failure.is_isolated = failure.is_isolated || (step && step->test_case().op != c.op);
  const Outcome of_step{.outputs = step ? step->outputs() : Tensors()};
  if (const auto primitive =
          step ? failing_primitive(judge_, subject_, step->test_case(), of_step) : std::nullopt) {
    return assign_group(failure, primitive->c, judge_.expect(primitive->c), primitive->outcome);
  }
  Isolated isolated;
  if (step) isolated.steps = std::make_shared<Evidence>(std::move(*step));
  if (step && subject_.info().is_runner) failure.onnx_op = joined_ops(isolated.steps->test_case());
  const bool keeps_nodes = !step || (has_model(c) && !subject_.info().is_runner);
  isolated.nodes = keeps_nodes ? std::make_shared<const Evidence>(
                                     judge_, c, expectation, outcome.outputs, given_to(subject_))
                               : isolated.steps;
  if (!step) isolated.steps = isolated.nodes;
  const sw_op own = isolated.steps->test_case().op;
  if (isolated.steps != isolated.nodes && onnx_op_doing(own, onnx_ops_of(c)).empty())
    failure.step = own;
  explain(failure, isolated);
}

void CauseSearch::add(const Case& c, const Expectation& expectation, const Outcome& outcome) {
  Failure failure{c.id, c.dtype};
  assign_group(failure, c, expectation, outcome);
  ++failure.group->size;
  const bool is_open =
      failure.is_excused || subject_.leaves_open(c, expectation, outcome, failure.cause());
  failure.verdict = is_open ? Verdict::open : outcome.verdict();
  if (!is_open) failure.harm = damage_of(c, expectation, outcome).harm;
  failure.is_large = size_of(*failure.example) > most_searched_elements;
  const auto is_as_good = [&](const Failure& other) {
    return other.group == failure.group && other.verdict == failure.verdict && !other.kept &&
           other.example && other.rank() <= failure.rank();
  };
  if (!failure.kept && std::ranges::any_of(failures_, is_as_good)) failure.example.reset();
  failures_.push_back(std::move(failure));
}

}  // namespace samewise::conformance
