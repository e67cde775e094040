#include "conformance/causes/rival_search.hpp"

#include <numeric>

#include "conformance/cases/data.hpp"
#include "conformance/causes/edits.hpp"
#include "conformance/causes/registry.hpp"

namespace samewise::conformance {
namespace {

// The first two keep the kind of data, so the true cause must show on them too. The others only
// tell rivals apart.
enum class TrialData { shuffled, perturbed, small_integers, random, ties, huge, tiny, special };

Tensor shuffled(const Tensor& tensor, uint64_t seed) {
  Ints order(tensor.count());
  std::iota(order.begin(), order.end(), 0);
  // Operands of one size move together, so pairs stay pairs.
  Random(seed, "order").shuffle(order);
  return picked(tensor, tensor.shape(), order);
}

// Signs stay as they are in all but the first source, which keeps a variance positive.
Tensor with_trial_data(const Tensor& tensor, TrialData kind, bool is_first, uint64_t seed,
                       Random& random) {
  const sw_dtype dtype = tensor.dtype();
  if (kind == TrialData::shuffled) return shuffled(tensor, seed);
  const bool is_byte = dtype == SW_U8 || dtype == SW_I8;
  if (!is_float(dtype) && !(kind == TrialData::small_integers && is_byte))
    return shuffled(tensor, seed);
  const double scale = !is_first                 ? 1
                       : kind == TrialData::huge ? 0x1p17
                       : kind == TrialData::tiny ? 0x1p-20
                                                 : 2;
  Numbers x = numbers_of(shuffled(tensor, seed));
  for (double& value : x) {
    const double sign = is_first ? random.sign() : value < 0 ? -1 : 1;
    if (kind == TrialData::perturbed) {
      value *= random.one_in(2) ? 1 : random.uniform(0.5, 1);
    } else if (kind == TrialData::small_integers) {
      value = sign * static_cast<double>(random.between(1, 2));
    } else {
      value = sign * scale * std::abs(random.bell());
    }
  }
  const Tensor fresh = tensor_of(dtype, tensor.shape(), x);
  if (kind == TrialData::ties && is_first) return sprinkled(fresh, ties(dtype), 2, random);
  return kind == TrialData::special
             ? sprinkled(fresh, ties(dtype) + special_values(dtype), 2, random)
             : fresh;
}

Case with_trial_data(Case c, TrialData kind, Random& random) {
  // A few elements cannot tell many rivals apart, and an elementwise op takes any number of them.
  if (kind > TrialData::random && size_of(c) < 256) c = as_vector(c, Ints(255, 0)).value_or(c);
  const uint64_t seed = random.bits();
  // A model holds its own constants, and a scalar or a constant may be what brings the fault out.
  for (size_t k = 0; k < c.sources.size(); ++k) {
    Source& source = c.sources[k];
    const bool is_parameter = source.tensor.rank() == 0 && c.sources.size() > 1;
    if (is_parameter || (source.is_constant && (has_model(c) || kind > TrialData::perturbed)))
      continue;
    source.tensor = with_trial_data(source.tensor, kind, k == 0, seed, random);
  }
  c.has_random_data = c.has_random_data && kind != TrialData::special;
  return c;
}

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
    const bool may_be_chance = rival.rank == Rank::specific && !candidate.fit.is_significant;
    if (candidate.fit.grade <= Fit::partial && !may_be_chance)
      found.push_back(std::move(candidate));
  }
  std::ranges::stable_sort(found, is_better);
  return found;
}

// If the partial fits explain every wrong element together: the one of the lowest rank that
// explains the most.
Candidates best_partial_fit(const Evidence& evidence, Candidates partial) {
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

// Drops the candidates that this trial refutes.
void drop_refuted(Candidates& candidates, const Evidence& trial, TrialData kind) {
  const bool is_similar_data = kind <= TrialData::perturbed;
  const bool failed = !trial.judgement().passed();
  // If so, the fault is not about special values.
  const bool fails_on_plain_data =
      kind == TrialData::random && is_float(trial.test_case().dtype) && is_far_off(trial);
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
        (fails_on_plain_data && rival.rank >= Rank::general);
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
  for (const TrialData kind : trials) {
    const Candidates best = best_of(candidates);
    if (best.empty() || (best.size() == 1 && kind > TrialData::random)) break;
    const std::optional<Evidence> trial =
        run_trial(judge, subject, with_trial_data(evidence.test_case(), kind, random));
    if (trial) drop_refuted(candidates, *trial, kind);
  }
  return best_of(std::move(candidates));
}

}  // namespace samewise::conformance
