#include "conformance/conversion/repair/search.hpp"

#include <fmt/format.h>

#include <ranges>

#include "conformance/conversion/repair/overflow_risks.hpp"
#include "conformance/conversion/repair/weight_bytes.hpp"

namespace samewise::conformance::conversion {
namespace {

RegionSet with_members(RegionSet regions, const auto& more) {
  regions.insert(more.begin(), more.end());
  return regions;
}

std::string shortfall_text(const Score& score) {
  if (!score.failure.empty()) return score.failure;
  const Distance& distance = score.gap.distance;
  if (!distance.misshapen.empty()) return "an output is " + distance.misshapen;
  if (!std::isfinite(distance.relative)) return "an output has a NaN or an infinity of its own";
  return fmt::format("the outputs differ by {:.3g} of their largest value", distance.relative);
}

}  // namespace

RepairSearch::RepairSearch(const RepairJob& job, const Splicer& splicer, Trials& trials)
    : job_(job), splicer_(splicer), trials_(trials) {
  for (const RankedRegion& ranked : job.ranking) add_candidate(ranked.region);
  for (size_t region = 0; region < job.alignment.regions().size(); ++region) {
    if (std::ranges::count(candidates_, region) == 0) candidates_.push_back(region);
  }
}

// An error that comes from the type or the range of a region's output only goes if the readers are
// put back too, up to the first that computes something.
void RepairSearch::add_candidate(size_t region) {
  const auto add = [&](size_t index) {
    const bool is_new = std::ranges::count(candidates_, index) == 0;
    if (is_new) candidates_.push_back(index);
    return is_new;
  };
  add(region);
  if (!loses_in_its_output(region)) return;
  RegionSet readers = splicer_.readers(region);
  for (const size_t reader : readers) {
    if (!add(reader) || job_.alignment.regions()[reader].gap.rms > 1e-6) continue;
    readers.insert(splicer_.readers(reader).begin(), splicer_.readers(reader).end());
  }
}

bool RepairSearch::loses_in_its_output(size_t index) const {
  const Alignment& alignment = job_.alignment;
  const MatchedRegion& region = alignment.regions()[index];
  return std::ranges::any_of(region.outputs, [&](const std::string& name) {
    const Match& match = alignment.matches().at(name);
    if (match.converted_form.dtype == match.original_form.dtype ||
        (!match.quantisation && region.only_rounds())) {
      return false;
    }
    const Tensor value = alignment.original().value(match.original);
    return 2 * Gap::between(value, match.as_original(match.as_converted(value))).rms >=
           region.gap.rms;
  });
}

bool RepairSearch::require(const Check& check) {
  if (std::ranges::find(checks_, check) != checks_.end()) return false;
  checks_.insert(checks_.begin(), check);
  return true;
}

double RepairSearch::allowed_share(const Check& check) const {
  return check.kind == Check::sample ? margin_ : 1;
}

std::optional<Score> RepairSearch::first_failure(const RegionSet& regions) {
  const RegionSet whole = splicer_.with_neighbours(regions);
  std::optional<onnx::Model> model;
  for (const Check& check : checks_) {
    const std::pair key(whole, check);
    if (!scores_.contains(key)) {
      try {
        if (!model)
          model = job_.alignment.converted().file().with_definition(splicer_.splice(whole));
      } catch (const Error& error) {
        if (error.status() != SW_DECLINED) throw;
        return Score{.failure = error.what()};
      }
      scores_[key] = trials_.score(*model, check);
    }
    if (!(scores_.at(key).share <= allowed_share(check))) return scores_.at(key);
  }
  return std::nullopt;
}

uint64_t RepairSearch::bytes_with(const RegionSet& regions) const {
  try {
    return WeightBytes::of(splicer_.splice(regions)).all;
  } catch (const Error& error) {
    if (error.status() != SW_DECLINED) throw;
    return UINT64_MAX;
  }
}

RegionSet RepairSearch::improve(const RegionSet& start) {
  std::optional<RegionSet> enough = with_shortest_prefix(start);
  if (!enough) {
    margin_ = 1;
    enough = with_shortest_prefix(start);
  }
  if (!enough) {
    throw Error(SW_DECLINED, "even with every region put back, " +
                                 shortfall_text(*first_failure(with_members({}, candidates_))));
  }
  return with_overflow_risks(with_cheaper_members(without_needless(*enough)));
}

// Overflows mask each other, so only whether a set passes is used, and never by how much it fails.
std::optional<RegionSet> RepairSearch::with_shortest_prefix(const RegionSet& start) {
  RegionList rest = candidates_;
  std::erase_if(rest, [&](size_t region) { return start.contains(region); });
  const auto with_first = [&](size_t count) {
    return with_members(start, std::span(rest).first(count));
  };
  size_t low = 0;
  size_t high = 0;
  while (!passes(with_first(high))) {
    if (high == rest.size()) return std::nullopt;
    low = high + 1;
    high = std::min(std::max<size_t>(2 * high, 1), rest.size());
  }
  while (low < high) {
    const size_t middle = (low + high) / 2;
    if (passes(with_first(middle))) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return with_first(high);
}

// Drops the least harmful first, and more at a time while that works.
RegionSet RepairSearch::without_needless(RegionSet regions) {
  RegionList members(candidates_.rbegin(), candidates_.rend());
  std::erase_if(members, [&](size_t region) { return !regions.contains(region); });
  size_t count = 1;
  for (std::span<const size_t> rest = members; !rest.empty();) {
    count = std::min(count, rest.size());
    RegionSet fewer = regions;
    for (const size_t region : rest.first(count)) fewer.erase(region);
    if (passes(fewer)) {
      regions = std::move(fewer);
      rest = rest.subspan(count);
      count *= 2;
    } else if (count > 1) {
      count /= 2;
    } else {
      rest = rest.subspan(1);
    }
  }
  return regions;
}

// Tries the best of the regions that were left out in the place of the costliest members.
RegionSet RepairSearch::with_cheaper_members(RegionSet regions) {
  constexpr int most_members = 3;
  constexpr size_t most_outsiders = 8;
  constexpr int most_tries = 2;
  RegionList outsiders;
  for (const RankedRegion& ranked : job_.ranking) {
    if (outsiders.size() == most_outsiders) break;
    if (ranked.effect && !regions.contains(ranked.region)) outsiders.push_back(ranked.region);
  }
  if (outsiders.empty()) return regions;
  const auto without = [&](size_t member) {
    RegionSet others = regions;
    others.erase(member);
    return others;
  };
  std::set<std::pair<uint64_t, size_t>> by_bytes_left;
  for (const size_t member : regions) by_bytes_left.emplace(bytes_with(without(member)), member);

  for (const auto& [bytes_left, member] : by_bytes_left | std::views::take(most_members)) {
    const uint64_t bytes = bytes_with(regions);
    const size_t size = splicer_.with_neighbours(regions).size();
    int tries = 0;
    for (const size_t outsider : outsiders) {
      const RegionSet other = with_members(without(member), std::array{outsider});
      if (splicer_.with_neighbours(other).size() > size || bytes_with(other) >= bytes) continue;
      const bool is_enough = passes(other);
      if (is_enough) regions = other;
      if (is_enough || ++tries == most_tries) break;
    }
  }
  return regions;
}

// A model that overflows in one place is likely to in others, on inputs that were not given.
RegionSet RepairSearch::with_overflow_risks(const RegionSet& regions) {
  const std::set<RegionSet> risks = overflow_risks(job_.alignment);
  const auto is_put_back = [&](const RegionSet& risk) {
    return std::ranges::includes(regions, risk);
  };
  if (std::ranges::none_of(risks, is_put_back)) return regions;
  // An exponent or an epsilon is no weight to speak of.
  constexpr uint64_t free_bytes = 256;
  RegionSet safer = regions;
  uint64_t bytes = bytes_with(safer);
  for (const RegionSet& risk : risks) {
    if (std::ranges::includes(safer, risk)) continue;
    const uint64_t then = bytes_with(with_members(safer, risk));
    if (then > bytes + free_bytes) continue;
    safer.insert(risk.begin(), risk.end());
    bytes = then;
  }
  return passes(safer) ? safer : regions;
}

}  // namespace samewise::conformance::conversion
