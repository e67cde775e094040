#include "conformance/driver/shards.hpp"

#include <fmt/ranges.h>

#include <charconv>
#include <map>
#include <ranges>
#include <set>

#include "conformance/driver/suite.hpp"
#include "conformance/reports/baseline.hpp"
#include "conformance/reports/faults.hpp"
#include "conformance/reports/harm.hpp"
#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

using Parts = std::vector<LabelledReport>;

template <class... Arguments>
[[noreturn]] void refuse_merge(fmt::format_string<Arguments...> why, Arguments&&... arguments) {
  throw Error(
      SW_INVALID_ARGUMENT,
      "cannot merge: " + printable(fmt::format(why, std::forward<Arguments>(arguments)...)));
}

void check_same_run(const LabelledReport& first, const LabelledReport& part) {
  const Report& a = first.report;
  const Report& b = part.report;
  if (b.command != "conform") refuse_merge("{} is a report of diff, not of conform", part.label);
  if (b.interrupted) refuse_merge("{} is of a run that was interrupted; run it again", part.label);
  const auto same = [&](const char* what, const auto& one, const auto& other) {
    if (one == other) return;
    refuse_merge("the {} is {} in {}, but {} in {}", what, one, first.label, other, part.label);
  };
  same("suite version", a.suite, b.suite);
  same("level", level_name(a.level), level_name(b.level));
  same("seed", a.seed, b.seed);
  same("list of allowed modes", allow_names(a.allow), allow_names(b.allow));
  if (a.selection != b.selection) {
    refuse_merge("{} and {} ran different cases; give both the same --ops, --case and Samewise",
                 first.label, part.label);
  }
}

// Whole reports may judge one backend in several builds, or on several kinds of hardware.
void rename_duplicate_subjects(Parts& parts) {
  std::map<std::string, std::set<std::string>> variants;
  const auto variant = [](const SubjectInfo& s) { return s.version + ", " + s.device; };
  for (const auto& [label, report] : parts) {
    if (report.shard) continue;
    for (const SubjectInfo& s : report.subjects) variants[s.name].insert(variant(s));
  }
  for (auto& [label, report] : parts) {
    for (SubjectInfo& subject : report.subjects) {
      if (report.shard || variants[subject.name].size() < 2) continue;
      const std::string name = fmt::format("{} ({})", subject.name, variant(subject));
      for (Result& r : report.results) r.backend = r.backend == subject.name ? name : r.backend;
      for (Finding& f : report.findings) f.backend = f.backend == subject.name ? name : f.backend;
      subject.name = name;
    }
  }
}

void check_each_shard_once(const SubjectInfo& subject, const Parts& parts) {
  std::map<uint32_t, const LabelledReport*> seen;
  const LabelledReport* first = nullptr;
  uint32_t count = 0;
  for (const LabelledReport& part : parts) {
    const auto own = std::ranges::find(part.report.subjects, subject.name, &SubjectInfo::name);
    if (own == part.report.subjects.end()) continue;
    const Shard shard = part.report.shard.value_or(Shard());
    if (first == nullptr) std::tie(first, count) = std::pair(&part, shard.count);
    if (own->version != subject.version || own->device != subject.device) {
      refuse_merge("{} is {} on {} in {}, but {} on {} in {}", subject.name, subject.version,
                   subject.device, first->label, own->version, own->device, part.label);
    }
    if (shard.count != count) {
      refuse_merge("the number of shards is {} in {}, but {} in {}", count, first->label,
                   shard.count, part.label);
    }
    if (const auto [earlier, is_new] = seen.emplace(shard.index, &part); !is_new) {
      refuse_merge("{} is given twice, in {} and in {}",
                   count == 1 ? subject.name
                              : fmt::format("shard {}/{} of {}", shard.index, count, subject.name),
                   earlier->second->label, part.label);
    }
  }
  constexpr size_t most_listed = 8;
  std::vector<std::string> missing;
  for (uint32_t i = 0; i < count && missing.size() < most_listed; ++i) {
    if (!seen.contains(i + 1)) missing.push_back(fmt::format("{}/{}", i + 1, count));
  }
  if (missing.empty()) return;
  const size_t rest = count - seen.size() - missing.size();
  refuse_merge("shards of {} are missing: {}{}", subject.name, fmt::join(missing, ", "),
               rest > 0 ? fmt::format(" and {} more", rest) : "");
}

// Where one run would have a result: by subject, and then by case.
class SuiteOrder {
 public:
  explicit SuiteOrder(const Report& report)
      : cases_(report.level == Level::quick  ? cases_at<Level::quick>()
               : report.level == Level::full ? cases_at<Level::full>()
                                             : cases_at<Level::exhaustive>()) {
    for (const SubjectInfo& s : report.subjects) subjects_.emplace(s.name, subjects_.size());
  }

  std::pair<size_t, size_t> operator()(const std::string& backend, const std::string& id) const {
    return {place(subjects_, backend), place(cases_, id)};
  }

 private:
  using Places = std::map<std::string, size_t>;
  static size_t place(const Places& places, const std::string& key) {
    const auto found = places.find(key);
    return found != places.end() ? found->second : places.size();
  }

  // To list the cases takes far longer than a merge, so it is done once.
  template <Level At>
  static const Places& cases_at() {
    static const Places cases = [] {
      Places places;
      for (const Recipe& r : select_recipes({.level = At, .has_runner = true})) {
        places.emplace(r.id, places.size());
      }
      return places;
    }();
    return cases;
  }

  Places subjects_;
  const Places& cases_;
};

// A case of several nodes may show one op's fault, in another shard than the op's own cases.
void join_findings(Report& report) {
  std::map<std::pair<std::string, std::string>, const Result*> results;
  for (const Result& result : report.results) results[{result.backend, result.case_id}] = &result;
  const auto case_rank = [&](const Finding& f, const std::string& id) {
    const auto found = results.find({f.backend, id});
    if (found == results.end()) return std::pair(false, PTRDIFF_MAX);
    return std::pair(found->second->verdict == Verdict::open,
                     found->second - report.results.data());
  };
  const auto rank = [&](const Finding& f) {
    auto least = std::pair(true, PTRDIFF_MAX);
    for (const std::string& id : f.case_ids) least = std::min(least, case_rank(f, id));
    return least;
  };
  std::ranges::stable_sort(report.findings, {}, rank);

  std::vector<Finding> joined;
  std::map<std::tuple<std::string, std::string, std::string, std::string, Verdict>, size_t> places;
  for (Finding& f : report.findings) {
    const auto key = [&](Verdict verdict) {
      return std::tuple(f.backend, shown_op(f), std::string(f.cause.id()), variant_of(f.cause),
                        verdict);
    };
    auto place = places.find(key(f.verdict));
    if (place == places.end() && f.verdict == Verdict::open)
      place = places.find(key(Verdict::drift));
    if (place == places.end()) {
      places[key(f.verdict)] = joined.size();
      joined.push_back(std::move(f));
      continue;
    }
    Finding& to = joined[place->second];
    to.case_ids.insert(to.case_ids.end(), f.case_ids.begin(), f.case_ids.end());
    // The first is the one that was shrunk.
    std::ranges::stable_sort(to.case_ids | std::views::drop(1), {},
                             [&](const std::string& id) { return case_rank(to, id); });
    for (const std::string& type : f.types) {
      if (std::ranges::count(to.types, type) == 0) to.types.push_back(type);
    }
  }
  report.findings = std::move(joined);
}

// Of a report whose results are in order.
void join_parts(Report& report) {
  join_findings(report);
  rank_by_harm(report);
  std::ranges::sort(report.notes);
  report.notes.erase(std::ranges::unique(report.notes).begin(), report.notes.end());
}

}  // namespace

Shard shard_named(std::string_view text) {
  const auto number = [](std::string_view digits) {
    uint32_t value = 0;
    const auto [end, problem] = std::from_chars(digits.begin(), digits.end(), value);
    return problem == std::errc() && end == digits.end() ? value : 0;
  };
  const size_t slash = text.find('/');
  const Shard shard{number(text.substr(0, slash)), number(text.substr(slash + 1))};
  if (slash == std::string_view::npos || shard.index < 1 || shard.index > shard.count) {
    throw Error(SW_INVALID_ARGUMENT,
                fmt::format("the shard \"{}\" is not I/N, with I from 1 to N", text));
  }
  return shard;
}

Recipes shard_of(Recipes recipes, const Shard& shard) {
  // What is only for runners is dealt out last, so that it moves no other case.
  using Group = std::pair<bool, std::string>;
  const auto group = [](const Recipe& r) { return Group(r.for_runners_only, group_of(r.id)); };
  std::map<Group, int64_t> sizes;
  for (const Recipe& recipe : recipes) sizes[group(recipe)] += recipe.parts;
  std::vector<std::pair<Group, int64_t>> groups(sizes.begin(), sizes.end());
  std::ranges::stable_sort(groups, {},
                           [](const auto& g) { return std::pair(g.first.first, -g.second); });
  // The largest group goes first, and each to the shard that has least.
  std::vector<int64_t> loads(std::min<size_t>(shard.count, groups.size()));
  std::set<Group> own;
  for (const auto& [key, size] : groups) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += size;
    if (lightest - loads.begin() + 1 == shard.index) own.insert(key);
  }
  std::erase_if(recipes, [&](const Recipe& r) { return !own.contains(group(r)); });
  return recipes;
}

std::string digest_of(const Recipes& recipes) {
  uint64_t digest = 0;
  for (const Recipe& recipe : recipes) {
    // A plugin's report can be merged with a runner's.
    if (!recipe.for_runners_only) digest = Random(digest, recipe.id).bits();
  }
  return fmt::format("{:016x}", digest);
}

void add_shard(Report& report, Report shard, const Recipes& recipes) {
  report.interrupted = report.interrupted || shard.interrupted;
  std::ranges::move(shard.results, std::back_inserter(report.results));
  std::ranges::move(shard.findings, std::back_inserter(report.findings));
  std::ranges::move(shard.notes, std::back_inserter(report.notes));
  std::map<std::string_view, size_t> places;
  for (const Recipe& recipe : recipes) places.emplace(recipe.id, places.size());
  std::ranges::sort(report.results, {}, [&](const Result& r) {
    return std::pair(std::ranges::find(report.subjects, r.backend, &SubjectInfo::name),
                     places.at(r.case_id));
  });
  join_parts(report);
}

Report merge(Parts parts, bool strict, const std::string& baseline) {
  if (parts.empty()) refuse_merge("there is no report");
  for (const LabelledReport& part : parts) check_same_run(parts[0], part);
  rename_duplicate_subjects(parts);
  const Report& first = parts[0].report;
  Report merged{.level = first.level,
                .seed = first.seed,
                .allow = first.allow,
                .strict = strict,
                .suite = first.suite,
                .selection = first.selection,
                .ops = first.ops,
                .case_id = first.case_id};
  const auto append = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  for (auto& [label, report] : parts) {
    Baseline::remove_from(report);
    for (const SubjectInfo& subject : report.subjects) {
      if (std::ranges::count(merged.subjects, subject.name, &SubjectInfo::name) > 0) continue;
      check_each_shard_once(subject, parts);
      merged.subjects.push_back(subject);
    }
    merged.strict = merged.strict || report.strict;
    append(merged.results, report.results);
    append(merged.findings, report.findings);
    append(merged.notes, report.notes);
  }

  // A whole report's results are in order already.
  if (std::ranges::any_of(
          parts, [](const LabelledReport& part) { return part.report.shard.has_value(); })) {
    const SuiteOrder order(merged);
    std::ranges::stable_sort(merged.results, {},
                             [&](const Result& r) { return order(r.backend, r.case_id); });
  }
  join_parts(merged);
  const auto is_default = [](const LabelledReport& part) {
    return part.report.shard && part.report.shard->has_default_subjects;
  };
  if (std::ranges::all_of(parts, is_default)) merged.drop_idle_subjects();
  if (!baseline.empty()) Baseline(baseline).apply(merged);
  return merged;
}

}  // namespace samewise::conformance
