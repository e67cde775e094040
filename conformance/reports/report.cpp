#include "conformance/reports/report.hpp"

#include <fmt/format.h>

#include <array>

#include "conformance/reports/conversion_text.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

constexpr std::array<std::string_view, 8> verdict_names = {
    "exact", "within_bound", "drift", "open", "declined", "error", "crash", "hang"};

constexpr std::array<std::string_view, 3> level_names = {"quick", "full", "exhaustive"};

constexpr std::array<std::string_view, 7> harm_names = {"open",    "zero_sign",  "small", "error",
                                                        "special", "unmeasured", "severe"};

constexpr std::array<std::string_view, 4> agreement_names = {"agree", "not_compared", "differ",
                                                             "no_outputs"};

constexpr std::array<std::pair<std::string_view, sw_allow>, 5> allow_modes = {
    {{"tf32", SW_ALLOW_TF32},
     {"bf16", SW_ALLOW_BF16},
     {"transforms", SW_ALLOW_TRANSFORMS},
     {"nondeterministic", SW_ALLOW_NONDETERMINISTIC},
     {"int8", SW_ALLOW_INT8}}};

template <class Enum>
std::optional<Enum> enum_named(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view verdict_name(Verdict verdict) {
  return verdict_names.at(static_cast<size_t>(verdict));
}

std::optional<Verdict> verdict_named(std::string_view name) {
  return enum_named<Verdict>(verdict_names, name);
}

std::string_view harm_name(Harm harm) { return harm_names.at(static_cast<size_t>(harm)); }

std::optional<Harm> harm_named(std::string_view name) { return enum_named<Harm>(harm_names, name); }

std::string_view agreement_name(Agreement agreement) {
  return agreement_names.at(static_cast<size_t>(agreement));
}

std::optional<Agreement> agreement_named(std::string_view name) {
  return enum_named<Agreement>(agreement_names, name);
}

std::string_view level_name(Level level) { return level_names.at(static_cast<size_t>(level)); }

Level level_named(std::string_view name) {
  if (const auto level = enum_named<Level>(level_names, name)) return *level;
  throw Error(SW_INVALID_ARGUMENT,
              "the level \"" + std::string(name) + "\" is not quick, full or exhaustive");
}

std::vector<std::string> allow_names(sw_allow allow) {
  std::vector<std::string> names;
  for (const auto& [name, bit] : allow_modes) {
    if ((allow & bit) != 0) names.emplace_back(name);
  }
  return names;
}

sw_allow allow_named(std::string_view name) {
  for (const auto& [known, bit] : allow_modes) {
    if (known == name) return bit;
  }
  throw Error(SW_INVALID_ARGUMENT,
              "the mode \"" + std::string(name) +
                  "\" is not tf32, bf16, transforms, nondeterministic or int8");
}

bool matters_more(const Finding& a, const Finding& b) {
  const auto harm = [](const Finding& f) {
    return std::tuple(f.verdict != Verdict::open, f.changes_answer(),
                      f.effect ? f.effect_size() : -1);
  };
  return harm(a) > harm(b);
}

std::vector<std::string> Report::idle_subjects() const {
  std::vector<std::string> idle;
  if (shard && shard->count > 1) return idle;
  for (const SubjectInfo& subject : subjects) {
    const auto computed = [&](const Result& result) {
      return result.backend == subject.name && result.verdict != Verdict::declined;
    };
    if (std::ranges::none_of(results, computed)) idle.push_back(subject.name);
  }
  return idle;
}

void Report::drop_idle_subjects() {
  const std::vector<std::string> idle = idle_subjects();
  if (interrupted || idle.size() == subjects.size()) return;
  for (const std::string& name : idle) {
    notes.push_back(fmt::format(note::declined_all, name));
    std::erase_if(subjects, [&](const SubjectInfo& subject) { return subject.name == name; });
    std::erase_if(results, [&](const Result& result) { return result.backend == name; });
    std::erase_if(comparisons, [&](const Comparison& whole) { return whole.backend == name; });
  }
}

const Comparison* Report::comparison_of(const std::string& backend) const {
  const auto found = std::ranges::find(comparisons, backend, &Comparison::backend);
  return found != comparisons.end() ? &*found : nullptr;
}

bool Report::is_failed_by(const Result& result) const {
  if (!fails(result.verdict, strict) || result.in_baseline) return false;
  if (!only_outputs_decide) return true;
  const Comparison* whole = comparison_of(result.backend);
  return whole != nullptr && whole->fails();
}

int Report::exit_status() const {
  if (failed_repair(*this) != nullptr) return 2;
  if (std::ranges::any_of(results, [&](const Result& r) { return is_failed_by(r); }) ||
      std::ranges::any_of(comparisons, &Comparison::fails) || is_failed_by_overflow()) {
    return 1;
  }
  // A baseline excuses a difference, but not that some nodes had nothing to be held against.
  const auto hides_unjudged_nodes = [&](const Result& r) {
    const Comparison* whole = r.cause.is("not-judged") ? comparison_of(r.backend) : nullptr;
    return whole != nullptr && whole->in_baseline && !r.nodes.empty();
  };
  const bool are_all_compared =
      std::ranges::none_of(results, hides_unjudged_nodes) &&
      std::ranges::count(comparisons, Agreement::not_compared, &Comparison::agreement) == 0 &&
      uncompared_output(*this) == nullptr;
  return interrupted || subjects.empty() || !idle_subjects().empty() || !are_all_compared ? 2 : 0;
}

}  // namespace samewise::conformance
