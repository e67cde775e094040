#include "conformance/causes/nearby/candidates.hpp"

namespace samewise::conformance::nearby {
namespace {

// In the elements of Program::cost. It is not a time, so that a report does not depend on the load.
constexpr double search_budget = 4e7;

std::string sentence_of(const Edit& edit) {
  const auto& [a, b, c, d] = edit.arguments;
  return fmt::format(fmt::runtime(find_cause(edit.cause)->text), a, b, c, d);
}

double dot(const Numbers& a, const Numbers& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

}  // namespace

Edit both(const Edit& first, const Edit& second) {
  return {.key = first.key + " & " + second.key,
          .cause = "two-faults",
          .arguments = {sentence_of(first), sentence_of(second)},
          .apply =
              [a = first.apply, b = second.apply](Program& p) {
                a(p);
                b(p);
              },
          .stage = Stage::two_edits,
          .may_keep_shape = first.may_keep_shape && second.may_keep_shape};
}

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

Guesses Screen::explaining(Stage stage) {
  Guesses found;
  if (stage == Stage::far && runs_left_ > 0) add(step_edits_of(observation_.program()));
  if (stage == Stage::two_edits) try_pairs(found);
  for (const Edit& edit : edits_) {
    if (edit.stage == stage)
      stage == Stage::fitted ? try_fitting(edit, found) : try_edit(edit, found);
  }
  if (stage == Stage::far && observation_.has_true_shapes()) {
    Guesses reshaped;
    for (const Guess& g : tried_) {
      if (g.edit.may_keep_shape && !g.match.is_comparable) try_edit(g.edit, reshaped, true);
    }
    found.insert(found.begin(), reshaped.begin(), reshaped.end());
  }
  // Two values of an epsilon may both be near enough.
  double least = infinity;
  for (const Guess& g : found) least = std::min(least, g.match.residual);
  std::erase_if(found, [&](const Guess& g) { return g.match.residual > 3 * least + 1e-6; });
  return found;
}

std::optional<Guess> Screen::explaining(const std::vector<std::string>& keys) {
  Guesses found;
  if (keys.at(0).starts_with("step-changed")) add(step_edits_of(observation_.program()));
  const auto try_both_ways = [&](const Edit& edit) {
    if (edit.stage == Stage::fitted) return try_fitting(edit, found);
    try_edit(edit, found);
    if (found.empty() && edit.may_keep_shape && observation_.has_true_shapes())
      try_edit(edit, found, true);
  };
  for (const Edit& first : edits_) {
    if (first.key != keys.at(0) || !found.empty()) continue;
    if (keys.size() == 1) try_both_ways(first);
    for (const Edit& second : edits_) {
      if (keys.size() > 1 && second.key == keys[1] && found.empty())
        try_both_ways(both(first, second));
    }
  }
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

}  // namespace samewise::conformance::nearby
