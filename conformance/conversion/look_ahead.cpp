// Matches a tensor whose value says too little, by what follows from it.
#include "conformance/conversion/matcher.hpp"
#include "conformance/conversion/prescaling.hpp"
#include "conformance/diff/node_roles.hpp"

namespace samewise::conformance::conversion {
namespace {

// Enough for a written-out attention, and for the other operands that it needs.
// Casts and quantisation do not count.
constexpr int steps_ahead = 24;
constexpr int steps_with_operands = 192;
// A guess is given up after this many steps that compute and match nothing: a written-out norm.
constexpr int steps_without_evidence = 10;
// An op without weights matches by chance, once it is given the operand of another like it.
constexpr int evidence_needed = 3;
constexpr double clearly_better = 0.5;  // In the logarithm of the gaps.
constexpr size_t most_guesses = 12;
// Then the two models have too little in common.
constexpr int most_failed_searches = 64;

}  // namespace

// Null if it lies too far ahead.
Matcher::SlotPointer Matcher::resolve(const std::string& tensor, Slots& assumed, int& steps_left) {
  if (const auto found = assumed.find(tensor); found != assumed.end()) return found->second;
  if (const auto found = settled_.find(tensor); found != settled_.end()) return found->second;
  const std::optional<size_t> step = converted_.producer(tensor);
  if (!step || --steps_left < 0) return nullptr;
  const Step& own = converted_.steps()[*step];
  std::vector<SlotPointer> operands;
  for (const std::string& name : own.inputs) {
    if (!operands.emplace_back(resolve(name, assumed, steps_left))) return nullptr;
  }
  const std::vector<SlotPointer> results = run(*step, operands);
  for (size_t k = 0; k < results.size(); ++k) assumed[own.outputs[k]] = results[k];
  return assumed.at(tensor);
}

Matcher::Outlook Matcher::look_ahead(const std::string& tensor, const SlotPointer& slot) {
  Slots assumed = {{tensor, slot}};
  const std::vector<size_t>& first = converted_.readers(tensor);
  std::set<size_t> next(first.begin(), first.end());
  // The steps that read an unmatched result of the tensor's.
  std::set<size_t> open = slot->partner ? std::set<size_t>() : next;
  bool stays_exact = !slot->partner;
  Outlook outlook;
  int steps_left = steps_with_operands;
  for (int taken = 0, computing = 0; taken < steps_ahead && !next.empty();) {
    const size_t step = next.extract(next.begin()).value();
    const bool was_open = open.erase(step) > 0;
    for (const std::string& name : converted_.steps()[step].outputs) {
      const SlotPointer result = resolve(name, assumed, steps_left);
      if (!result) return outlook;
      const std::vector<size_t>& readers = converted_.readers(name);
      next.insert(readers.begin(), readers.end());
      const bool is_output = converted_.is_output(name);
      if (!result->partner) {
        if (was_open) open.insert(readers.begin(), readers.end());
        stays_exact = stays_exact && !(was_open && is_output);
        continue;
      }
      // A branch that gives zeros leaves a residual sum equal to what it started from.
      if (result->is_computed && claimed_.contains(result->partner->sketch)) {
        stays_exact = stays_exact && !was_open;
        continue;
      }
      stays_exact = stays_exact && (!was_open || result->grade == Grade::exact);
      outlook.reaches_output = outlook.reaches_output || is_output;
      if (!result->is_computed && !is_output) continue;
      outlook.has_weights = outlook.has_weights || result->has_weights;
      outlook.evidence += result->has_weights ? evidence_needed : 1;
      outlook.quality -=
          std::log(std::max(result->partner->gap, rounding_gap(result->precision.roundoff)));
    }
    outlook.closes = stays_exact && open.empty();
    const onnx::Node& node = converted_.node_of(step);
    if (!only_converts(node)) ++taken;
    if (!only_converts(node) && !only_moves(node)) ++computing;
    if (outlook.closes ||
        (slot->partner && outlook.evidence == 0 && computing >= steps_without_evidence)) {
      break;
    }
  }
  return outlook;
}

// As if the one matched tensor that it was made of stood for this other one.
Matcher::SlotPointer Matcher::remade(const Slot& slot, size_t source) {
  std::vector<SlotPointer> operands;
  for (const SlotPointer& operand : slot.operands) {
    if (!operand->partner) {
      operands.push_back(remade(*operand, source));
      continue;
    }
    Candidate other = *operand->partner;
    other.sketch = source;
    other.match.original = sketches_[source].name;
    operands.push_back(std::make_shared<Slot>(Slot{.value = {}, .partner = other}));
  }
  const size_t step = converted_.producer(slot.tensor).value_or(0);
  const onnx::Names& outputs = converted_.steps()[step].outputs;
  return run(step, operands)[std::ranges::find(outputs, slot.tensor) - outputs.begin()];
}

// Whether the weights are those of the guess, and only the operand is another. What follows may not
// show that: a node that was dropped before queries and keys spoils both.
bool Matcher::is_same_layer(const Slot& slot, const Candidate& guess) {
  const std::vector<size_t>& operands = sketches_[guess.sketch].operands;
  if (!slot.has_weights || slot.operands.empty() || slot.sources.size() != 1 ||
      operands.size() != 1 || operands == slot.sources) {
    return false;
  }
  const TensorForm& own = sketches_[slot.sources[0]].form;
  const TensorForm& other = sketches_[operands[0]].form;
  if (own.shape != other.shape || own.dtype != other.dtype) return false;
  const SlotPointer again = remade(slot, operands[0]);
  return again->grade > Grade::near && again->partner && again->partner->sketch == guess.sketch;
}

Matcher::SlotPointer Matcher::match_by_outlook(const std::string& tensor, const SlotPointer& slot) {
  const auto with = [&](std::optional<Candidate> partner) {
    const auto other = std::make_shared<Slot>(*slot);
    other->partner = std::move(partner);
    other->forced = {};
    return other;
  };
  if (const auto port = ports_.find(tensor); port != ports_.end()) {
    return with(Candidate{sketches_.position_of(port->second.original), port->second, 0});
  }
  if (slot->grade > Grade::near || converted_.readers(tensor).empty()) return slot;
  if (slot->grade == Grade::near) {
    SlotPointer bare = with(std::nullopt);
    return look_ahead(tensor, bare).closes ? bare : slot;
  }

  if (!slot->unconverted && !prescaled_.contains(tensor)) {
    const onnx::Names scaled =
        prescaled_tensors(converted_, converted_.producer(tensor).value_or(0));
    prescaled_.insert(scaled.begin(), scaled.end());
  }
  if (prescaled_.contains(tensor) || awaits_conversion(converted_, tensor)) return slot;
  std::vector<Candidate> guesses = candidates_for(tensor, *slot);
  std::erase_if(guesses, [&](const Candidate& guess) {
    return claimed_.contains(guess.sketch) && std::ranges::count(slot->sources, guess.sketch) == 0;
  });
  if (guesses.empty() || failed_searches_ >= most_failed_searches) return slot;
  const Outlook unaided = look_ahead(tensor, slot);
  if (unaided.closes) return slot;

  const std::vector<size_t> distances = sketches_.distances_from(slot->sources);
  std::ranges::stable_sort(guesses, {}, [&](const Candidate& guess) {
    return std::tuple(std::min(guess.gap, quantised_gap), guess.match.original != tensor,
                      claimed_.contains(guess.sketch), !is_its_twin(tensor, *slot, guess),
                      guess.match.original_form.shape != guess.match.converted_form.shape,
                      distances[guess.sketch]);
  });
  // The tensor's own operand stays a guess, for a node that was inserted.
  const auto is_free = [&](const Candidate& guess) { return !claimed_.contains(guess.sketch); };
  if (guesses.size() > most_guesses) {
    guesses.erase(std::remove_if(guesses.begin() + most_guesses, guesses.end(), is_free),
                  guesses.end());
  }
  SlotPointer best = slot;
  double best_quality = unaided.quality;
  for (const Candidate& guess : guesses) {
    const auto kept = runs_;
    const SlotPointer pinned = with(guess);
    const Outlook outlook = look_ahead(tensor, pinned);
    // Each layer has the same norm, so only weights tell where a guess that skips a branch has led.
    const bool skips = needs_other_sources(*slot, guess);
    const bool is_enough = outlook.reaches_output ||
                           (skips ? outlook.has_weights : outlook.evidence >= evidence_needed);
    if (outlook.evidence > unaided.evidence && outlook.quality > best_quality && is_enough) {
      best = pinned;
      best_quality = outlook.quality + clearly_better;
      if (guess.gap < quantised_gap && !skips) break;
    } else {
      runs_ = kept;
    }
  }
  if (best != slot) return best;
  const auto kept = runs_;
  const auto same = std::ranges::find_if(
      guesses, [&](const Candidate& guess) { return is_same_layer(*slot, guess); });
  runs_ = kept;
  if (same != guesses.end()) return with(*same);
  // The next step may be wrong too. The same node on the same operands then has to do, if its value
  // or its name agrees.
  const Candidate& first = guesses[0];
  if (unaided.evidence == 0 && is_its_twin(tensor, *slot, first) &&
      (first.gap < quantised_gap || first.match.original == tensor)) {
    return with(first);
  }
  ++failed_searches_;
  return slot;
}

}  // namespace samewise::conformance::conversion
