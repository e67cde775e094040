#include "conformance/reports/conversion_baseline.hpp"

#include <set>

#include "conformance/reports/conversion_text.hpp"

namespace samewise::conformance {
namespace {

bool is_conversion_failure(const Finding& f) { return is_of_conversion(f) && !passed(f.verdict); }

// Each run of a converter may name its nodes anew, while the original stays.
bool are_at_one_place(const Finding& a, const Finding& b) {
  if (a.original_nodes.empty() || b.original_nodes.empty()) return a.nodes == b.nodes;
  return a.original_nodes[0] == b.original_nodes[0];
}

double rms_of_finding(const Finding& f) {
  return f.effect ? f.effect->rms.value_or(f.effect->relative) : 0;
}

}  // namespace

void mark_known_conversion(const Report& known, Report& report) {
  std::set<std::string> own_cases;
  std::set<std::string> new_cases;
  for (Finding& f : report.findings) {
    if (!is_conversion_failure(f)) continue;
    f.in_baseline = std::ranges::any_of(known.findings, [&](const Finding& earlier) {
      return is_conversion_failure(earlier) && earlier.cause.id() == f.cause.id() &&
             are_at_one_place(earlier, f) &&
             rms_of_finding(f) <= allowed_growth * rms_of_finding(earlier);
    });
    own_cases.insert(f.case_ids.begin(), f.case_ids.end());
    if (!f.in_baseline) new_cases.insert(f.case_ids.begin(), f.case_ids.end());
  }
  const auto whole =
      std::ranges::find(report.comparisons, conversion_subject, &Comparison::backend);
  if (whole == report.comparisons.end()) return;
  const Comparison* earlier = known.comparison_of(conversion_subject);
  whole->in_baseline =
      whole->agreement >= Agreement::differ && !report.only_outputs_decide && new_cases.empty() &&
      earlier != nullptr && earlier->agreement == whole->agreement &&
      earlier->fault.id() == whole->fault.id() && whole->error <= allowed_growth * earlier->error;
  for (Result& result : report.results) {
    if (!is_of_conversion(result) || !fails(result.verdict, true)) continue;
    result.in_baseline = own_cases.contains(result.case_id) ? !new_cases.contains(result.case_id)
                                                            : whole->in_baseline;
  }
}

bool is_mended_in(const Report& report, const Finding& known) {
  const Comparison* whole = report.comparison_of(conversion_subject);
  const bool is_compared = whole != nullptr && (whole->agreement == Agreement::agree ||
                                                whole->agreement == Agreement::differ);
  return is_compared && uncompared_output(report) == nullptr && is_conversion_failure(known) &&
         std::ranges::none_of(report.findings, [&](const Finding& f) {
           return is_conversion_failure(f) && are_at_one_place(f, known);
         });
}

}  // namespace samewise::conformance
