#include "conformance/report.hpp"

#include <array>

namespace samewise::conformance {
namespace {

constexpr std::array<std::string_view, 8> verdict_names = {
    "exact", "within_bound", "drift", "open", "declined", "error", "crash", "hang"};

}  // namespace

std::string_view verdict_name(Verdict verdict) {
  return verdict_names.at(static_cast<size_t>(verdict));
}

std::optional<Verdict> verdict_named(std::string_view name) {
  const auto* found = std::ranges::find(verdict_names, name);
  if (found == verdict_names.end()) return std::nullopt;
  return static_cast<Verdict>(found - verdict_names.begin());
}

std::string_view level_name(Level level) {
  return level == Level::quick ? "quick" : level == Level::full ? "full" : "exhaustive";
}

std::vector<std::string> allow_names(sw_allow allow) {
  std::vector<std::string> names;
  if ((allow & SW_ALLOW_TF32) != 0) names.emplace_back("tf32");
  if ((allow & SW_ALLOW_BF16) != 0) names.emplace_back("bf16");
  if ((allow & SW_ALLOW_TRANSFORMS) != 0) names.emplace_back("transforms");
  if ((allow & SW_ALLOW_NONDETERMINISTIC) != 0) names.emplace_back("nondeterministic");
  return names;
}

std::vector<std::string> Report::idle_subjects() const {
  std::vector<std::string> idle;
  for (const SubjectInfo& subject : subjects) {
    const auto computed = [&](const Result& result) {
      return result.backend == subject.name && result.verdict != Verdict::declined;
    };
    if (std::ranges::none_of(results, computed)) idle.push_back(subject.name);
  }
  return idle;
}

int Report::exit_status() const {
  if (std::ranges::any_of(results, [&](const Result& r) { return is_failed_by(r); })) {
    return 1;
  }
  return subjects.empty() || !idle_subjects().empty() ? 2 : 0;
}

}  // namespace samewise::conformance
