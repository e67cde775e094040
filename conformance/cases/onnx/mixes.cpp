#include "conformance/cases/onnx/mixes.hpp"

#include <array>

namespace samewise::conformance::onnx_text {
namespace {

// With more, one setting too often hides another, or is one that the runtime refuses.
constexpr size_t most_picks_of_a_seed = 5;
// Each change to a pattern may keep the rewrite from firing.
constexpr size_t most_picks_of_a_pattern = 3;
constexpr size_t values_per_mix_of_a_seed = 3;
constexpr size_t values_per_mix_of_a_pattern = 10;
constexpr size_t values_per_wide_mix = 16;

class Mixer {
 public:
  Mixer(const Entry& entry, const MixRules& rules)
      : entry_(entry), rules_(rules), engine_(engine_for(entry.op() + entry.name)) {
    for (size_t i = 0; i < entry.choices.size(); ++i) {
      const Choice& choice = entry.choices[i];
      for (size_t k = 1; k < choice.options.size(); ++k) {
        const Option& option = choice.options[k];
        // Sizes of 1 hide most faults, and a second reader stops most rewrites.
        const bool hides =
            choice.name == "also" || (choice.name == "sizes" && option.label == "ones");
        if (option.level != Level::quick || hides || !can_be_mixed(entry, {i, k})) continue;
        values_.emplace_back(i, k);
        if (option.is_written || choice.is_attribute) ++own_values_;
      }
    }
  }

  std::vector<Picks> mix(std::vector<Picks> pairs) {
    shuffle(pairs);
    while (!pairs.empty()) {
      const Picks start = pairs.back();
      pairs.pop_back();
      add(start, pairs);
      std::erase_if(pairs, [&](const Picks& pair) {
        return !mixes_.empty() && std::ranges::includes(mixes_.back(), pair);
      });
    }
    const size_t further =
        own_values_ / (entry_.is_seed() ? values_per_mix_of_a_seed : values_per_mix_of_a_pattern);
    for (size_t i = 0; i < further; ++i) add({values_[engine_() % values_.size()]}, {});
    if (!entry_.is_seed()) add_wide_mixes();
    if (has(entry_.asked_for, "typed_mixes")) add_typed_mixes();
    return std::move(mixes_);
  }

 private:
  // The standard library's differs between platforms.
  template <class T>
  void shuffle(std::vector<T>& list) {
    for (size_t i = list.size(); i > 1; --i) std::swap(list[i - 1], list[engine_() % i]);
  }

  // A weight that is an input stops most rewrites.
  void add_wide_mixes() {
    std::erase_if(values_,
                  [&](Pick pick) { return entry_.choices[pick.first].name.ends_with("_is"); });
    most_picks_ = most_picks_of_a_pattern + 1;
    for (size_t i = 0; i < own_values_ / values_per_wide_mix && !values_.empty(); ++i) {
      add({values_[engine_() % values_.size()]}, {});
    }
  }

  // Each type has kernels of its own, so the mixes are repeated until it has met each written
  // value.
  void add_typed_mixes() {
    const Choice* types = entry_.find("T");
    const std::vector<Picks> plain = mixes_;
    for (size_t k = 1; types != nullptr && k < types->options.size(); ++k) {
      if (!has({"float16", "double"}, types->options[k].text)) continue;
      Picks met;
      const auto is_new = [&](Pick pick) {
        return entry_.choices[pick.first].options[pick.second].is_written && !met.contains(pick);
      };
      for (Picks picks : plain) {
        if (std::ranges::none_of(picks, is_new)) continue;
        picks.emplace(static_cast<size_t>(types - entry_.choices.data()), k);
        if (!rules_.agree(picks) || !rules_.is_valid(picks)) continue;
        met.insert(picks.begin(), picks.end());
        mixes_.push_back(std::move(picks));
      }
    }
  }

  // If a mix is no valid model, a smaller one is tried.
  void add(const Picks& start, const std::vector<Picks>& pairs) {
    for (size_t size = most_picks_; size >= 2; --size) {
      Picks picks = start;
      for (const Picks& pair : pairs) extend(picks, pair, size);
      while (picks.size() < size && extend_by_best_value(picks)) continue;
      if (picks.size() < 2 || !rules_.is_valid(picks)) continue;
      note(picks);
      mixes_.push_back(std::move(picks));
      return;
    }
  }

  bool extend(Picks& picks, const Picks& more, size_t most) const {
    Picks joined = picks;
    joined.insert(more.begin(), more.end());
    if (joined.size() > most || joined.size() == picks.size()) return false;
    if (std::ranges::adjacent_find(joined, {}, &Pick::first) != joined.end()) return false;
    if (!rules_.agree(joined)) return false;
    picks = std::move(joined);
    return true;
  }

  bool extend_by_best_value(Picks& picks) {
    shuffle(values_);
    std::multimap<int, Pick, std::greater<>> ranked;
    for (const Pick& value : values_) ranked.emplace(gain(picks, value), value);
    return std::ranges::any_of(ranked, [&](const auto& each) {
      return each.first > 0 && extend(picks, {each.second}, picks.size() + 1);
    });
  }

  static std::array<size_t, 3> triple(Pick a, Pick b, Pick c) {
    std::array choices = {a.first, b.first, c.first};
    std::ranges::sort(choices);
    return choices;
  }

  int gain(const Picks& picks, Pick value) const {
    int count = 0;
    for (const Pick& a : picks) {
      if (!met_.contains({a, value})) ++count;
      for (const Pick& b : picks) {
        if (a < b && !triples_.contains(triple(a, b, value))) ++count;
      }
    }
    // Attributes meet in one kernel, so they come before versions, sizes and constness.
    const Choice& choice = entry_.choices[value.first];
    return choice.is_attribute ? 2 * count : count;
  }

  void note(const Picks& picks) {
    for (const Pick& a : picks) {
      for (const Pick& b : picks) {
        met_.emplace(a, b);
        for (const Pick& c : picks) {
          if (a < b && b < c) triples_.insert(triple(a, b, c));
        }
      }
    }
  }

  const Entry& entry_;
  const MixRules& rules_;
  std::minstd_rand engine_;
  size_t most_picks_ = entry_.is_seed() ? most_picks_of_a_seed : most_picks_of_a_pattern;
  std::vector<Pick> values_;
  size_t own_values_ = 0;  // Those that are not added to every seed.
  std::set<std::pair<Pick, Pick>> met_;
  std::set<std::array<size_t, 3>> triples_;
  std::vector<Picks> mixes_;
};

}  // namespace

std::minstd_rand engine_for(std::string_view text) {
  std::seed_seq seed(text.begin(), text.end());
  return std::minstd_rand(seed);
}

bool can_be_mixed(const Entry& entry, Pick pick) {
  const Choice& choice = entry.choices[pick.first];
  return !choice.is_context && choice.name != "T" && choice.name != "data" &&
         std::ranges::count(choice.options[pick.second].with, "T", &Settings::value_type::first) ==
             0;
}

std::vector<Picks> mixes_of(const Entry& entry, std::vector<Picks> pairs, const MixRules& rules) {
  if (entry.has_steps || has(entry.fixed, "mixes")) return pairs;
  return Mixer(entry, rules).mix(std::move(pairs));
}

}  // namespace samewise::conformance::onnx_text
