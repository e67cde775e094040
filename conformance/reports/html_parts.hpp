// The parts that html.cpp makes the page of.
#pragma once

#include "conformance/reports/html_filters.hpp"

namespace samewise::conformance {

// Each subject with its counts of cases and findings.
std::string subject_table(const Report& report, const PageFilters& filters);

// Ops against subjects. The ops that never fail are folded away.
std::string op_matrix(const Report& report, const PageFilters& filters);

// "finding-1", for one of the report's own.
std::string anchor_of(const Report& report, const Finding& finding);

// The verdict or the harm, and whether the finding is new or known.
std::string finding_tags(const Report& report, const Finding& finding);

// Folded, unless it is the only one.
std::string finding_article(const Report& report, const Finding& finding,
                            const PageFilters& filters, const Versions& versions);

}  // namespace samewise::conformance
