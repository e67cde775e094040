// The outcome of one case on one subject.
#pragma once

#include <optional>
#include <string_view>

namespace samewise::conformance {

enum class Verdict { exact, within_bound, drift, open, declined, error, crash, hang };

// As reports spell it.
std::string_view verdict_name(Verdict verdict);
std::optional<Verdict> verdict_named(std::string_view name);

inline bool passed(Verdict verdict) {
  return verdict == Verdict::exact || verdict == Verdict::within_bound;
}

// Whether it makes a run exit with 1.
inline bool fails(Verdict verdict, bool strict) {
  return verdict == Verdict::open ? strict : !passed(verdict) && verdict != Verdict::declined;
}

}  // namespace samewise::conformance
