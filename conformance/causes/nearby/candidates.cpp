#include "conformance/causes/nearby/candidates.hpp"

#include "conformance/causes/nearby/places.hpp"

namespace samewise::conformance::nearby {
namespace {

// In the elements of Program::cost. It is not a time, so that a report does not depend on the load.
constexpr double search_budget = 5e8;

double dot(const Numbers& a, const Numbers& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

Edit both(const Edit& first, const Edit& second) {
  return {.key = first.key + std::string(pair_mark) + second.key,
          .cause = "two-faults",
          .arguments = {first.sentence(), second.sentence()},
          .apply =
              [a = first.apply, b = second.apply](Program& p) {
                a(p);
                b(p);
              },
          .stage = Stage::two_edits,
          .may_keep_shape = first.may_keep_shape && second.may_keep_shape};
}

}  // namespace

Screen::Screen(const Observation& observation)
    : observation_(observation),
      runs_left_(std::clamp<int64_t>(std::llround(search_budget / observation.program().cost()), 16,
                                     1000)) {
  add(edits_of(observation.program()));
}

void Screen::add(Edits edits) {
  // Very many programs give a constant.
  if (observation_.is_constant())
    std::erase_if(edits, [](const Edit& e) { return !e.may_give_constant; });
  if (observation_.is_reordered()) std::erase_if(edits, [](const Edit& e) { return e.reorders; });
  std::ranges::move(edits, std::back_inserter(edits_));
  is_tried_.resize(edits_.size());
}

void Screen::try_edit(const Edit& edit, Guesses& found, bool keeps_shape) {
  if (--runs_left_ < 0) return;
  const Match match = observation_.match(edit, keeps_shape);
  if (match.explains()) found.push_back({edit, keeps_shape, match});
  if (edit.stage <= Stage::misread && !keeps_shape &&
      (!match.is_comparable || match.departure > 0)) {
    tried_.push_back({edit, false, match});
  }
}

// By secants, each of which minimises the squared errors.
void Screen::try_fitting(const Edit& edit, Guesses& found) {
  const auto errors_at = [&](double x) {
    const std::vector<Tensors> ways =
        --runs_left_ < 0 ? std::vector<Tensors>() : observation_.predict(edit.with_number(x));
    return ways.empty() ? Numbers() : observation_.errors(ways[0]);
  };
  double best = edit.number;
  Numbers errors = errors_at(best);
  const double at_first = dot(errors, errors);
  double next = best == 0 ? 0.1 : best * 1.25;
  for (int step = 0; step < 12 && !errors.empty() && std::isfinite(next); ++step) {
    Numbers slope = errors_at(next);
    if (slope.size() != errors.size()) return;
    const Numbers there = slope;
    for (size_t i = 0; i < slope.size(); ++i) slope[i] = (there[i] - errors[i]) / (next - best);
    if (dot(there, there) < dot(errors, errors)) std::tie(best, errors) = std::pair(next, there);
    if (step == 3 && dot(errors, errors) > at_first / 2) return;
    const double target = best - dot(slope, errors) / dot(slope, slope);
    // An epsilon or a divisor must not jump across zero.
    next = step < 4 && target * best < 0 ? best / 4 : target;
    if (std::abs(next - best) <= 1e-7 * std::abs(best)) break;
  }
  if (dot(errors, errors) > at_first / 64) return;
  const size_t before = found.size();
  for (const int digits : {1, 2, 3, 8}) {
    if (found.size() == before)
      try_edit(edit.with_number(std::strtod(fmt::format("{:.{}g}", best, digits).c_str(), nullptr)),
               found);
  }
}

// A runtime that ignores one setting often ignores the next. Else one edit must explain much.
void Screen::try_pairs(Guesses& found) {
  Guesses leads = tried_;
  std::erase_if(leads, [](const Guess& g) {
    return !g.match.is_comparable || 4 * g.match.residual > 3 * g.match.gap;
  });
  std::ranges::stable_sort(leads, {}, [](const Guess& g) { return g.match.residual; });
  leads.resize(std::min<size_t>(leads.size(), 2));
  const auto omits = [](const Guess& g) { return g.edit.simplicity <= Simplicity::ignored; };
  for (size_t i = 0; i < tried_.size(); ++i) {
    for (size_t j = 0; j < i && omits(tried_[i]); ++j) {
      if (omits(tried_[j])) try_edit(both(tried_[j].edit, tried_[i].edit), found);
    }
  }
  for (const Guess& lead : leads) {
    for (const Guess& other : tried_) {
      const bool is_apart = lead.edit.setting.empty() ? lead.edit.key != other.edit.key
                                                      : lead.edit.setting != other.edit.setting;
      if (found.empty() && is_apart && other.match.is_comparable)
        try_edit(both(lead.edit, other.edit), found);
    }
  }
}

void Screen::try_confining(const Edit& edit, Guesses& found) {
  if (--runs_left_ < 0) return;
  if (const std::optional<Edit> part = confined(edit, observation_)) try_edit(*part, found);
}

void Screen::try_derived(Guesses& found) {
  if (stage_ == Stage::two_edits) try_pairs(found);
  for (const Guess& g : tried_) {
    if (stage_ == Stage::far && g.edit.may_keep_shape && !g.match.is_comparable &&
        observation_.has_true_shapes()) {
      try_edit(g.edit, found, true);
    }
    if (stage_ == Stage::confined && g.match.support > 0 && g.match.unexplained == 0 &&
        !g.match.is_near()) {
      try_confining(g.edit, found);
    }
  }
}

Guesses Screen::next() {
  Guesses found;
  while (found.empty() && runs_left_ > 0) {
    for (size_t i = 0; i < edits_.size(); ++i) {
      const Edit& edit = edits_[i];
      if (is_tried_[i] || edit.stage != stage_) continue;
      // After an exact fit, only other words for the same change are still of interest.
      const bool is_settled = !found.empty() && found[0].match.is_exact;
      if (is_settled && (edit.setting.empty() || edit.setting != found[0].edit.setting)) continue;
      is_tried_[i] = true;
      stage_ == Stage::fitted ? try_fitting(edit, found) : try_edit(edit, found);
    }
    if (!found.empty() || stage_ == Stage::two_edits) break;
    stage_ = static_cast<Stage>(static_cast<int>(stage_) + 1);
    if (stage_ == Stage::far) add(step_edits_of(observation_.program()));
    try_derived(found);
  }
  // Two values of an epsilon may both be near enough.
  double least = infinity;
  for (const Guess& g : found) least = std::min(least, g.match.residual);
  std::erase_if(found, [&](const Guess& g) { return g.match.residual > 3 * least + 1e-6; });
  return found;
}

std::optional<Guess> Screen::explaining(std::string_view key) {
  const bool is_confined = key.starts_with(confined_mark);
  key.remove_prefix(is_confined ? confined_mark.size() : 0);
  if (key.starts_with("step-")) add(step_edits_of(observation_.program()));
  Guesses found;
  const auto try_each_way = [&](const Edit& edit) {
    if (edit.stage == Stage::fitted) return try_fitting(edit, found);
    if (is_confined) return try_confining(edit, found);
    try_edit(edit, found);
    if (found.empty() && edit.may_keep_shape && observation_.has_true_shapes())
      try_edit(edit, found, true);
  };
  const size_t end = key.find(pair_mark);
  for (const Edit& first : edits_) {
    if (first.key != key.substr(0, end) || !found.empty()) continue;
    if (end == key.npos) try_each_way(first);
    for (const Edit& second : edits_) {
      if (end == key.npos || !found.empty()) break;
      if (second.key == key.substr(end + pair_mark.size())) try_each_way(both(first, second));
    }
  }
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

}  // namespace samewise::conformance::nearby
