// The report as JUnit XML.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "conformance/reports/conversion_text.hpp"
#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"
#include "conformance/reports/writers.hpp"

namespace samewise::conformance {
namespace {

// The element inside a <testcase>; empty for a pass.
std::string_view junit_element(const Report& report, const Result& result) {
  if (passed(result.verdict)) return "";
  if (!report.is_failed_by(result)) return "skipped";
  return result.verdict == Verdict::drift || result.verdict == Verdict::open ? "failure" : "error";
}

std::string junit_details(const Report& report, const Result& result) {
  for (const Finding& finding : report.findings) {
    if (finding.backend == result.backend &&
        std::ranges::find(finding.case_ids, result.case_id) != finding.case_ids.end()) {
      std::string text = finding.example;
      const auto add = [&](std::string_view label, const std::string& value) {
        if (!value.empty()) text += fmt::format("{}{}: {}", text.empty() ? "" : "\n", label, value);
      };
      add("at", shortened(finding.nodes, SIZE_MAX));
      add("module", finding.module);
      add("source", finding.source_line);
      add("effect", finding_effect_text(finding));
      add("repro", finding.repro_command);
      return text;
    }
  }
  return "";
}

std::string junit_case(const Report& report, const Result& result, std::string_view element) {
  const std::string head = fmt::format(
      R"(    <testcase classname="{}.{}" name="{}")", escaped(result.backend),
      result.op.empty() && result.onnx_op.empty() ? "graphs" : escaped(shown_op(result)),
      escaped(result.case_id));
  if (element.empty()) return head + "/>\n";
  const std::string message = escaped(fmt::format("{}{}: {}", verdict_name(result.verdict),
                                                  result.in_baseline ? " (in the baseline)" : "",
                                                  cause_text(result.cause)));
  if (element == "skipped") {
    return fmt::format("{}><skipped message=\"{}\"/></testcase>\n", head, message);
  }
  return fmt::format("{0}>\n      <{1} type=\"{2}\" message=\"{3}\">{4}</{1}>\n    </testcase>\n",
                     head, element, escaped(id_or_verdict(result)), message,
                     escaped(junit_details(report, result)));
}

}  // namespace

std::string junit_report(const Report& report) {
  std::string xml =
      fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"samewise {}\">\n",
                  report.command);
  const std::vector<std::string> idle = report.idle_subjects();
  for (const SubjectInfo& subject : report.subjects) {
    std::string cases;
    std::map<std::string_view, int> counts;
    int total = 0;
    const auto add = [&](const Result& result, std::string_view element) {
      cases += junit_case(report, result, element);
      ++counts[element];
      ++total;
    };
    // A test that is about the run, and no case of it.
    const auto add_check = [&](const char* name, std::string_view element, std::string_view type,
                               const std::string& text) {
      const Cause cause{.stored = StoredCause{std::string(type), text}};
      add({subject.name, name, "", "", Verdict::error, cause}, element);
    };
    for (const Result& result : report.results) {
      if (result.backend == subject.name) add(result, junit_element(report, result));
    }
    // All skipped would read as green, but a subject that ran nothing has not conformed.
    if (std::ranges::find(idle, subject.name) != idle.end()) {
      add_check("computes something", "error", "", "it computed no case");
    }
    if (report.interrupted) add_check("runs to the end", "error", "", "it was interrupted");
    if (const Comparison* whole = report.comparison_of(subject.name)) {
      const std::string_view element = whole->agreement == Agreement::agree    ? ""
                                       : whole->in_baseline                    ? "skipped"
                                       : whole->agreement == Agreement::differ ? "failure"
                                                                               : "error";
      add_check("the outputs agree", element, agreement_name(whole->agreement),
                "it " + cause_text(whole->outcome));
    }
    if (subject.name == conversion_subject && report.conversion && report.conversion->repair) {
      add_check("the fixed model is written", failed_repair(report) != nullptr ? "error" : "", "",
                repair_text(*report.conversion->repair));
    }
    if (report.overflow) {
      add_check("the model fits its types", report.is_failed_by_overflow() ? "failure" : "skipped",
                "overflow", cause_text(overflow_cause(*report.overflow)));
    }
    xml += fmt::format(
        "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n{}"
        "  </testsuite>\n",
        escaped(subject.name), total, counts["failure"], counts["error"], counts["skipped"], cases);
  }
  return xml + "</testsuites>\n";
}

}  // namespace samewise::conformance
