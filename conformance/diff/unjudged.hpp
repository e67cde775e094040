// Nodes on which `diff` has no verdict, through no fault of the subject.
#pragma once

#include "conformance/reports/report.hpp"

namespace samewise::conformance {

// The cause id of such a result, whose verdict is `declined`.
inline constexpr std::string_view unjudged_id = "not-judged";

inline bool is_unjudged(const Result& result) { return result.cause.id == unjudged_id; }

}  // namespace samewise::conformance
