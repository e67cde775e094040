#include "conformance/conversion/results.hpp"

#include <fmt/format.h>

#include "conformance/reports/conversion_text.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance::conversion {

Result result_of(const Finding& finding) {
  return {.backend = conversion_subject,
          .case_id = finding.case_ids[0],
          .op = finding.op,
          .type = finding.types.empty() ? "" : finding.types[0],
          .verdict = finding.verdict,
          .cause = finding.cause,
          .nodes = finding.nodes,
          .relative = finding.effect_size(),
          .onnx_op = finding.onnx_op};
}

void add_uncompared(const std::string& output, const Cause& why, Report& report) {
  Comparison& whole = *std::ranges::find_if(report.comparisons, is_of_conversion<Comparison>);
  if (whole.agreement == Agreement::agree) {
    whole.agreement = Agreement::not_compared;
    whole.outcome = why;
  } else {
    report.notes.push_back(fmt::format("The converted model {}.", cause_text(why)));
  }
  report.results.push_back({.backend = conversion_subject,
                            .case_id = fmt::format("output \"{}\"", output),
                            .op = "",
                            .type = "",
                            .verdict = Verdict::declined,
                            .cause = why});
}

}  // namespace samewise::conformance::conversion
