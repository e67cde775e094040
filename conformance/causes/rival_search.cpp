#include "conformance/causes/rival_search.hpp"

#include "conformance/causes/edits.hpp"
#include "conformance/causes/registry.hpp"
#include "conformance/causes/trial_data.hpp"

namespace samewise::conformance {
namespace {

bool is_better(const Candidate& a, const Candidate& b) {
  const auto key = [](const Candidate& c) {
    return std::tuple(!c.fit.holds(), c.fit.holds() ? c.rival->rank : Rank::vague, c.fit.grade);
  };
  return key(a) < key(b);
}

Candidates fitting_rivals(const Evidence& evidence) {
  Candidates found;
  for (const Rival& rival : Registry::get().rivals()) {
    if (rival.only_confirms) continue;
    Candidate candidate{&rival, evidence.fit(rival)};
    const bool is_formula = rival.rank == Rank::specific || rival.rank == Rank::derived;
    const bool may_be_chance = is_formula && !candidate.fit.is_significant;
    if (candidate.fit.grade <= Fit::partial && !may_be_chance)
      found.push_back(std::move(candidate));
  }
  std::ranges::stable_sort(found, is_better);
  return found;
}

// If the partial fits explain every wrong element together: the one of the lowest rank that
// explains the most.
Candidates best_partial_fit(const Evidence& evidence, Candidates partial) {
  // Pieces of rivals at the steps of a lowering can be put together to give almost anything.
  if (evidence.has_hidden_steps()) return {};
  std::erase_if(partial, [](const Candidate& c) { return c.rival->rank == Rank::derived; });
  const auto reach = [](const Candidate& c) {
    return std::pair(c.rival->rank, -std::ranges::count(c.fit.explained, 1));
  };
  std::ranges::stable_sort(partial, {}, reach);
  std::vector<uint8_t> left = evidence.wrong();
  for (const Candidate& candidate : partial) {
    for (size_t i = 0; i < left.size(); ++i) left[i] &= candidate.fit.explained[i] ^ 1U;
  }
  if (partial.empty() || std::ranges::count(left, 1) != 0) return {};
  return {partial[0]};
}

// Whether the error is too large to come from a second fault that is only one of accuracy.
bool is_far_off(const Evidence& trial) {
  const Judgement& judgement = trial.judgement();
  if (judgement.fault != Judgement::Fault::bound) return judgement.fault == Judgement::Fault::form;
  const Numbers y = numbers_of(trial.outputs()[judgement.output]);
  const Numbers truth = numbers_of(trial.expectation().outputs[judgement.output].value);
  for (size_t i = 0; i < y.size(); ++i) {
    if (std::abs(y[i] - truth[i]) > 0.05 * (std::abs(truth[i]) + 1)) return true;
  }
  return false;
}

// Whether a runner is wrong by more than ONNX allows, at an element that is an ordinary number.
bool drifts_on_numbers(const Subject& subject, const Evidence& trial) {
  const Judgement& judgement = trial.judgement();
  if (!subject.info().is_runner || judgement.fault != Judgement::Fault::bound) return false;
  const Numbers truth = numbers_of(trial.expectation().outputs[judgement.output].value);
  return std::isfinite(truth[judgement.index]) && !is_left_open(subject, trial);
}

// Drops the candidates that this trial refutes.
void drop_refuted(Candidates& candidates, const Subject& subject, const Evidence& trial,
                  TrialData kind) {
  const bool is_similar_data = kind <= TrialData::perturbed;
  const bool failed = !trial.judgement().passed();
  // If so, the fault is not about special values.
  const bool drifts = kind == TrialData::random && drifts_on_numbers(subject, trial);
  const bool fails_on_plain_data = kind == TrialData::random && is_float(trial.test_case().dtype) &&
                                   (drifts || is_far_off(trial));
  std::vector<Fit::Grade> grades;
  for (const Candidate& c : candidates) grades.push_back(trial.fit(*c.rival, c.fit.node).grade);
  Candidates kept;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const Rival& rival = *candidates[i].rival;
    bool is_outdone = false;
    for (size_t j = 0; j < candidates.size(); ++j) {
      const bool does_better = grades[j] < grades[i] &&
                               grades[j] <= (grades[i] == Fit::silent ? Fit::partial : Fit::silent);
      is_outdone = is_outdone || (does_better && candidates[j].rival->rank <= rival.rank);
    }
    // On other data a second fault may show, which says nothing of this rival. But a rival that
    // blames precision is refuted by an error on small integers, and any rival by a prediction that
    // fails.
    const bool needs_rounding = (rival.cause->traits & blames_precision) != 0;
    const bool is_decisive =
        is_similar_data || (kind == TrialData::small_integers && needs_rounding) ||
        (kind <= TrialData::random && grades[i] == Fit::unfulfilled && !failed) ||
        (fails_on_plain_data && rival.rank >= Rank::derived) ||
        (drifts && has_model(trial.test_case()));
    const bool is_excused = rival.may_be_patchy || candidates[i].fit.grade == Fit::region;
    const bool speaks_against =
        grades[i] == Fit::contradicted || (grades[i] == Fit::silent && failed) ||
        (grades[i] == Fit::unfulfilled && (failed || !is_excused || is_outdone));
    if (speaks_against && (is_decisive || is_outdone)) continue;
    kept.push_back(std::move(candidates[i]));
    if (is_similar_data && grades[i] == Fit::patchy)
      kept.back().fit.grade = std::max(kept.back().fit.grade, Fit::patchy);
  }
  candidates = std::move(kept);
}

Candidates best_of(Candidates candidates) {
  std::ranges::stable_sort(candidates, is_better);
  Candidates best;
  for (Candidate& candidate : candidates) {
    const bool is_new = std::ranges::count(best, candidate.id(), &Candidate::id) == 0;
    if (is_new && (best.empty() || candidate.rival->rank == best[0].rival->rank))
      best.push_back(std::move(candidate));
  }
  return best;
}

}  // namespace

Candidate best_variant(const Evidence& evidence, std::string_view id, const Rival* first) {
  std::optional<Candidate> best;
  if (first != nullptr) best = {first, evidence.fit(*first)};
  for (const Rival& rival : Registry::get().rivals()) {
    if (best && best->fit.holds()) break;
    if (rival.cause->id() != id || &rival == first) continue;
    Candidate candidate{&rival, evidence.fit(rival)};
    if (!best || is_better(candidate, *best)) best = std::move(candidate);
  }
  return std::move(*best);
}

Candidates search_rivals(const Judge& judge, Subject& subject, const Evidence& evidence,
                         Random& random) {
  const Candidates found = fitting_rivals(evidence);
  Candidates candidates = found;
  std::erase_if(candidates, [](const Candidate& c) { return !c.fit.holds(); });
  if (candidates.empty()) candidates = best_partial_fit(evidence, found);
  // A few elements agree with a rival by chance too easily, so they get more trials.
  std::vector<TrialData> trials(size_of(evidence.test_case()) < 16 ? 12 : 1, TrialData::perturbed);
  trials.insert(trials.end(),
                {TrialData::shuffled, TrialData::small_integers, TrialData::random, TrialData::ties,
                 TrialData::huge, TrialData::tiny, TrialData::special});
  bool is_tried = false;
  for (const TrialData kind : trials) {
    const Candidates best = best_of(candidates);
    if (best.empty() || (best.size() == 1 && kind > TrialData::random)) break;
    const std::optional<Evidence> trial =
        run_trial(judge, subject, with_trial_data(evidence.test_case(), kind, random));
    if (trial) drop_refuted(candidates, subject, *trial, kind);
    is_tried = is_tried || trial;
  }
  if (!is_tried && evidence.has_hidden_steps()) return {};
  return best_of(std::move(candidates));
}

}  // namespace samewise::conformance
