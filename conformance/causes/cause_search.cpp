#include "conformance/causes/cause_search.hpp"

#include <fmt/ranges.h>

#include <deque>
#include <map>
#include <numeric>

#include "conformance/causes/conditions.hpp"
#include "conformance/causes/direct_tests.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/causes/example.hpp"
#include "conformance/causes/decomposition.hpp"
#include "conformance/causes/rival_search.hpp"
#include "conformance/causes/unrolling.hpp"
#include "conformance/driver/interruption.hpp"

namespace samewise::conformance {
namespace {

// Rivals are tried on no more elements than this: a larger case is shrunk first.
constexpr int64_t searchable_size = 20000;
// Past this size a case is not even copied.
constexpr int64_t unwieldy_size = int64_t{1} << 26;
// A subject that is wrong in some way that no rival knows is not searched for ever.
constexpr int most_searches_for_an_op = 24;

constexpr size_t most_kept_for_a_group = 24;

// The one rival whose sentence goes on to describe the errors.
constexpr std::string_view coarse_id = "approximation-too-coarse";

// Failures of one op that the same rivals explain, or that have one cause which needs no rival.
struct Group {
  std::string op;
  Candidates candidates;  // Those that have fitted every case so far.
  Cause cause = {};       // If there are none.
  // The evidence of each case, while they are few and small: a later cause may explain them all.
  std::vector<Evidence> kept = {};
  size_t size = 0;

  // Lower is better. An input that leaves room for one cause may yet be a case of a wider fault.
  int vagueness() const {
    if (candidates.empty()) return Rival::vague + 1;
    return candidates[0].rival->rank == Rival::certain ? Rival::general : candidates[0].rival->rank;
  }
};

struct Entry {
  std::string case_id;
  sw_dtype dtype;
  Verdict verdict = Verdict::drift;
  Group* group = nullptr;
  // The sentences for this very case: of each candidate, or of the group's own cause.
  std::map<std::string, std::string> texts = {};
  std::string conditions = {};
  WorstError worst = {};
};

struct Exhibit {
  Case problem;
  size_t entry;
  // The lowest is shown: a small case of the op's own, in f32.
  std::tuple<bool, bool, bool> rank;
};

// Those that fit best, and equally well.
std::vector<const Candidate*> leaders(const Candidates& candidates) {
  std::vector<const Candidate*> best;
  for (const Candidate& candidate : candidates) {
    if (!best.empty() && candidate.fit.grade < best[0]->fit.grade) best.clear();
    if (best.empty() || candidate.fit.grade == best[0]->fit.grade) best.push_back(&candidate);
  }
  return best;
}

Cause cause_of(const Entry& entry) {
  const std::vector<const Candidate*> best = leaders(entry.group->candidates);
  if (best.empty()) {
    const std::string& id = entry.group->cause.id;
    const std::string size = id == "unknown" ? entry.worst.text() : "";
    return {id, entry.texts.begin()->second + size + entry.conditions};
  }
  std::vector<std::string> texts;
  for (const Candidate* candidate : best) texts.push_back(entry.texts.at(candidate->rival->id));
  if (best.size() > 1)
    return {"several", fmt::format("several causes fit: it {}{}", fmt::join(texts, "; or it "),
                                   entry.conditions)};
  const Fit& fit = best[0]->fit;
  const bool says_where = entry.conditions.find(" only in the ") != std::string::npos;
  const std::string where = says_where || fit.grade == Fit::whole || fit.grade == Fit::partial ? ""
                            : fit.grade == Fit::region ? "; " + fit.where
                                                       : "; only at some elements";
  const std::string size = best[0]->id() == coarse_id ? entry.worst.text() : "";
  return {best[0]->rival->id, texts[0] + size + where + entry.conditions};
}

// For work that only refines a finding, which an interrupted run still reports.
void unless_interrupted(const std::function<void()>& work) {
  try {
    stop_if_interrupted();
    work();
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the caller's next step throws.
  }
}

}  // namespace

struct CauseSearch::State {
  const Judge& judge;
  Subject& subject;
  uint64_t seed;
  std::deque<Group> groups = {};
  std::vector<Entry> entries = {};
  std::map<std::pair<const Group*, Verdict>, Exhibit> exhibits = {};
  std::map<std::string, int> searches = {};
  // By op, so that an op's causes do not depend on which other ops are run.
  std::map<std::string, Random> randoms = {};

  void join(Entry& entry, const std::string& op, const Cause& cause) {
    const auto found = std::ranges::find_if(groups, [&](const Group& group) {
      return group.op == op && group.candidates.empty() && group.cause.id == cause.id;
    });
    entry.group = found != groups.end() ? &*found : &groups.emplace_back(Group{op, {}, cause});
    entry.texts = {{cause.id, cause.text}};
  }

  void join(Entry& entry, Group& group, Candidates fitting, const Evidence& evidence) {
    for (Candidate& candidate : fitting) {
      const bool adds_pattern = candidate.id() == coarse_id;
      entry.texts[candidate.rival->id] =
          candidate.fit.text + (adds_pattern ? ": " + pattern_text(evidence) : "");
      candidate.fit.explained.clear();
      const auto earlier = std::ranges::find(group.candidates, candidate.id(), &Candidate::id);
      const bool was_worse = earlier != group.candidates.end() && earlier->fit.holds() &&
                             earlier->fit.grade >= candidate.fit.grade;
      if (was_worse || (earlier != group.candidates.end() && !candidate.fit.holds()))
        candidate = *earlier;
    }
    group.candidates = std::move(fitting);
    entry.group = &group;
  }

  // Tries the causes that the op has shown already: the vague ones, or the others.
  bool join_known(Entry& entry, const Evidence& evidence, bool vague_ones) {
    for (Group& group : groups) {
      if (group.op != op_name(evidence.test_case().op) || group.candidates.empty()) continue;
      if ((group.candidates[0].rival->rank == Rival::vague) != vague_ones) continue;
      Candidates fitting;
      for (const Candidate& known : group.candidates) {
        Candidate candidate = best_variant(evidence, known.id(), known.rival);
        if (candidate.fit.holds()) fitting.push_back(std::move(candidate));
      }
      if (fitting.empty()) continue;
      join(entry, group, std::move(fitting), evidence);
      return true;
    }
    return false;
  }

  bool join_new(Entry& entry, const Evidence& evidence) {
    const std::string op = op_name(evidence.test_case().op);
    if (++searches[op] > most_searches_for_an_op) return false;
    std::optional<Evidence> smaller;
    if (size_of(evidence.test_case()) > searchable_size) {
      const auto fails = [&](const Case& c) {
        const std::optional<Evidence> trial =
            size_of(c) * 8 < searchable_size ? std::nullopt : run_trial(judge, subject, c);
        return trial && !trial->judgement().passed();
      };
      if (auto found =
              run_trial(judge, subject, shrunk(judge, evidence.test_case(), fails, 100)))
        smaller.emplace(std::move(*found));
      searches[op] += most_searches_for_an_op / 6;
    }
    const Evidence& searched = smaller && !smaller->judgement().passed() ? *smaller : evidence;
    Random& random = randoms.try_emplace(op, seed, "fresh inputs").first->second;
    Candidates found = search_rivals(judge, subject, searched, random);
    std::erase_if(found, [&](const Candidate& candidate) {
      return &searched != &evidence &&
             best_variant(evidence, candidate.id(), candidate.rival).fit.grade > Fit::partial;
    });
    if (found.empty()) return false;
    // One fault should not get a second, hardly better name for some of its cases.
    if (found[0].rival->rank >= Rival::general && join_known(entry, evidence, true)) return true;
    for (Group& group : groups) {
      const bool is_same = group.op == op && found.size() == 1 && group.candidates.size() == 1 &&
                           group.candidates[0].id() == found[0].id();
      if (!is_same) continue;
      join(entry, group, std::move(found), searched);
      return true;
    }
    join(entry, groups.emplace_back(Group{op, {}}), std::move(found), searched);
    return true;
  }

  // The first node that fails alone, so that it is not taken for a fault of fusion.
  std::optional<Evidence> isolated(const Case& c, const Tensors& outputs) {
    if (const std::optional<Case> flat = unrolled(judge, c)) {
      if (std::optional<Evidence> alone = isolated(*flat, {})) return alone;
      std::optional<Evidence> whole = run_trial(judge, subject, *flat);
      if (whole && !whole->judgement().passed()) return whole;
    }
    for (int node = 0; node < std::ssize(c.nodes) && computing_nodes(c) > 1; ++node) {
      if (c.nodes[node].op == SW_OP_BROADCAST) continue;
      std::optional<Evidence> alone = run_trial(judge, subject, node_alone(judge, c, node));
      if (!alone || alone->judgement().passed()) continue;
      // A runner saw its model, and may compute that in no such steps.
      const bool is_lowered = subject.info().is_runner && has_model(c);
      if (!is_lowered || accounts_for(judge, c, node, alone->outputs(), outputs)) return alone;
    }
    return std::nullopt;
  }

  // Sets the entry's group, and gives the case that shows it.
  Case explain(Entry& entry, const Case& c, const Expectation& expectation,
               const Outcome& outcome) {
    if (const auto piece = size_of(c) > unwieldy_size
                               ? std::nullopt
                               : failing_primitive(judge, subject, c, outcome)) {
      return explain(entry, piece->problem, judge.expect(piece->problem), piece->outcome);
    }
    const std::string op = op_name(c.op);
    const bool has_run_astray = outcome.ran() || outcome.status == Outcome::Status::crash ||
                                outcome.cause.id == "read-out-of-bounds";
    const std::optional<Cause> by_order =
        has_run_astray ? memory_order_cause(judge, subject, c) : std::nullopt;
    if (by_order || !outcome.ran()) {
      join(entry, op, by_order ? *by_order : failure_cause(c, outcome.cause));
      return c;
    }
    if (size_of(c) > unwieldy_size) {
      join(entry, op, {"large-tensor", "goes wrong on a very large tensor, as 32-bit offsets do"});
      return c;
    }
    std::optional<Evidence> evidence = isolated(c, outcome.outputs);
    if (!evidence) {
      evidence.emplace(judge, c, expectation, outcome.outputs);
    } else if (const auto piece = failing_primitive(judge, subject, evidence->test_case(),
                                                 {.outputs = evidence->outputs()})) {
      return explain(entry, piece->problem, judge.expect(piece->problem), piece->outcome);
    }
    const Case& shown = evidence->test_case();
    entry.worst = worst_error(*evidence);
    if (!join_known(entry, *evidence, false) && !join_new(entry, *evidence) &&
        !join_known(entry, *evidence, true)) {
      const bool needs_broadcast = computing_nodes(shown) == 1 && !has_model(shown) &&
                                   passes(judge, subject, without_broadcasts(judge, shown));
      const bool reads_wrongly =
          needs_broadcast && evidence->judgement().wrong * 3 > evidence->judgement().count * 2;
      join(entry, op_name(shown.op),
           reads_wrongly ? Cause{"broadcast-misread", "misreads an operand that is broadcast"}
                         : cause_without_rival(*evidence));
    }
    if (size_of(shown) <= searchable_size && entry.group->kept.size() < most_kept_for_a_group) {
      entry.group->kept.push_back(*evidence);
    }
    return shown;
  }

  // Moves all of a group's cases to a better or larger group of its op, if that explains them too.
  void merge_away(Group& from) {
    for (Group& to : groups) {
      const bool is_better =
          std::pair(to.vagueness(), from.size) < std::pair(from.vagueness(), to.size);
      if (to.op != from.op || to.size == 0 || !is_better || leaders(to.candidates).size() != 1)
        continue;
      const Candidate& leader = *leaders(to.candidates)[0];
      std::vector<std::string> texts;
      for (const Evidence& evidence : from.kept) {
        const Fit fit = best_variant(evidence, leader.id(), leader.rival).fit;
        if (!fit.holds()) break;
        texts.push_back(fit.text);
      }
      if (texts.size() != from.size) continue;
      auto text = texts.begin();
      for (Entry& entry : entries) {
        if (entry.group != &from) continue;
        exhibits.try_emplace({&to, entry.verdict}, exhibits.at({&from, entry.verdict}));
        entry.group = &to;
        entry.texts = {{leader.rival->id, *text++}};
      }
      to.size += std::exchange(from.size, 0);
      return;
    }
  }

  // Whether a smaller case shows the same as the entry's did.
  bool shows(const Entry& entry, const Case& c) {
    const Outcome outcome = subject.run(c);
    const Cause cause = cause_of(entry);
    if (outcome.status == Outcome::Status::declined) return false;
    const Expectation expectation = judge.expect(c);
    const Verdict verdict =
        subject.leaves_open(c, expectation, outcome, cause) ? Verdict::open : outcome.verdict();
    if (verdict != entry.verdict) return false;
    const bool is_by_order = cause.id == "strides-ignored" || cause.id == "alignment-assumed";
    if (!outcome.ran()) return is_by_order || failure_cause(c, outcome.cause).id == cause.id;
    const Evidence evidence(judge, c, expectation, outcome.outputs);
    if (evidence.judgement().passed()) return false;
    const std::vector<const Candidate*> best = leaders(entry.group->candidates);
    if (best.empty())
      return is_by_order || cause.id == "broadcast-misread" ||
             cause_without_rival(evidence).id == cause.id;
    return best_variant(evidence, best[0]->id(), best[0]->rival).fit.holds();
  }

  void illustrate(Finding& finding, const Exhibit& exhibit, Entry& summary) {
    const Entry& entry = entries[exhibit.entry];
    const Case& c = exhibit.problem;
    const bool is_costly = entry.verdict == Verdict::hang || size_of(c) > unwieldy_size;
    const bool may_die =
        entry.verdict == Verdict::crash || finding.cause.id.starts_with("division-");
    finding.smallest = is_costly
                           ? c
                           : shrunk(
                                 judge, c, [&](const Case& other) { return shows(entry, other); },
                                 may_die ? 3 : 250);
    const Expectation expectation = judge.expect(finding.smallest);
    Outcome outcome = entry.verdict == Verdict::hang || entry.verdict == Verdict::crash
                          ? Outcome{Outcome::Status::crash}
                          : subject.run(finding.smallest);
    // A race may not show again.
    if (outcome.ran() && compare(expectation, outcome.outputs).passed())
      outcome = {Outcome::Status::error};
    finding.example = example_text(judge, finding.smallest, expectation, outcome);
    if (size_of(c) > unwieldy_size) return;
    finding.actual = outcome.outputs;
    for (const Expected& e : expectation.outputs) finding.expected.push_back(e.value);
    if (!outcome.ran()) return;
    finding.samples = error_samples(judge, subject, finding.smallest);
    for (const std::string& condition : conditions_of(judge, subject, c, finding.smallest))
      summary.conditions += "; " + condition;
    summary.worst = worst_error({judge, finding.smallest, expectation, outcome.outputs});
  }
};

CauseSearch::CauseSearch(const Judge& judge, Subject& subject, uint64_t seed)
    : state_(new State{judge, subject, seed}) {}
CauseSearch::CauseSearch(CauseSearch&&) noexcept = default;
CauseSearch::~CauseSearch() = default;

void CauseSearch::file(const Case& c, const Expectation& expectation, const Outcome& outcome) {
  Entry entry{c.id, c.dtype};
  Case shown = state_->explain(entry, c, expectation, outcome);
  ++entry.group->size;
  const bool is_open = state_->subject.leaves_open(c, expectation, outcome, cause_of(entry));
  entry.verdict = is_open ? Verdict::open : outcome.verdict();
  const std::tuple rank(shown.op != c.op, size_of(shown) > searchable_size, c.dtype != SW_F32);
  const Exhibit exhibit{std::move(shown), state_->entries.size(), rank};
  const auto [place, is_new] = state_->exhibits.try_emplace({entry.group, entry.verdict}, exhibit);
  if (!is_new && rank < place->second.rank) place->second = exhibit;
  state_->entries.push_back(std::move(entry));
}

std::vector<Finding> CauseSearch::close() {
  for (Group& group : state_->groups) {
    if (group.kept.size() == group.size) unless_interrupted([&] { state_->merge_away(group); });
  }
  std::vector<Finding> findings;
  std::vector<std::vector<size_t>> members;
  std::vector<const Exhibit*> shown;
  // Open cases come last, so that they join the finding of a drift with their cause.
  std::vector<size_t> order(state_->entries.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(
      order, [&](size_t i) { return state_->entries[i].verdict != Verdict::open; });
  for (const size_t i : order) {
    const Entry& entry = state_->entries[i];
    const Cause cause = cause_of(entry);
    const auto place = static_cast<size_t>(
        std::ranges::find_if(findings,
                             [&](const Finding& f) {
                               const bool is_alike =
                                   f.verdict == entry.verdict ||
                                   (f.verdict == Verdict::drift && entry.verdict == Verdict::open);
                               return f.op == entry.group->op && is_alike && f.cause.id == cause.id;
                             }) -
        findings.begin());
    const Exhibit* exhibit = &state_->exhibits.at({entry.group, entry.verdict});
    if (place == findings.size()) {
      findings.push_back({state_->subject.info().name, entry.verdict, entry.group->op, {}, cause});
      members.emplace_back();
      shown.push_back(exhibit);
    }
    if (entry.verdict == findings[place].verdict && exhibit->rank < shown[place]->rank)
      shown[place] = exhibit;
    members[place].push_back(i);
  }
  for (size_t place = 0; place < findings.size(); ++place) {
    Finding& finding = findings[place];
    // The finding's sentence has the worst error of its example and of all its cases of that type.
    Entry summary = state_->entries[shown[place]->entry];
    unless_interrupted([&] { state_->illustrate(finding, *shown[place], summary); });
    for (const size_t i : members[place]) {
      Entry& entry = state_->entries[i];
      entry.conditions = summary.conditions;
      if (entry.dtype == summary.dtype && entry.worst.ulps > summary.worst.ulps)
        summary.worst = entry.worst;
      auto& ids = finding.case_ids;
      ids.insert(i == shown[place]->entry ? ids.begin() : ids.end(), entry.case_id);
      const std::string type = dtype_name(entry.dtype);
      if (std::ranges::count(finding.types, type) == 0) finding.types.push_back(type);
    }
    finding.cause = cause_of(summary);
  }
  return findings;
}

std::pair<Verdict, Cause> CauseSearch::ruling(size_t position) const {
  const Entry& entry = state_->entries.at(position);
  return {entry.verdict, cause_of(entry)};
}

}  // namespace samewise::conformance
