#include "conformance/reports/junit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "conformance/reports/markup.hpp"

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
      return fmt::format("{}\nrepro: {}", finding.example, finding.repro_command);
    }
  }
  return "";
}

std::string junit_case(const Report& report, const Result& result, std::string_view element) {
  const std::string head =
      fmt::format(R"(    <testcase classname="{}.{}" name="{}")", escaped(result.backend),
                  result.op.empty() ? "graphs" : escaped(result.op), escaped(result.case_id));
  if (element.empty()) return head + "/>\n";
  const std::string message =
      escaped(fmt::format("{}{}: {}", verdict_name(result.verdict),
                          result.in_baseline ? " (in the baseline)" : "", result.cause.text));
  if (element == "skipped") {
    return fmt::format("{}><skipped message=\"{}\"/></testcase>\n", head, message);
  }
  const std::string_view type =
      result.cause.id.empty() ? verdict_name(result.verdict) : result.cause.id;
  return fmt::format("{0}>\n      <{1} type=\"{2}\" message=\"{3}\">{4}</{1}>\n    </testcase>\n",
                     head, element, escaped(type), message, escaped(junit_details(report, result)));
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
    const auto add = [&](const Result& result) {
      const std::string_view element = junit_element(report, result);
      cases += junit_case(report, result, element);
      ++counts[element];
      ++total;
    };
    for (const Result& result : report.results) {
      if (result.backend == subject.name) add(result);
    }
    // All skipped would read as green, but a subject that ran nothing has not conformed.
    if (std::ranges::find(idle, subject.name) != idle.end()) {
      add({subject.name,
           "computes something",
           "",
           "",
           Verdict::error,
           {"", "it computed no case"}});
    }
    if (report.interrupted) {
      add({subject.name, "runs to the end", "", "", Verdict::error, {"", "it was interrupted"}});
    }
    xml += fmt::format(
        "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n{}"
        "  </testsuite>\n",
        escaped(subject.name), total, counts["failure"], counts["error"], counts["skipped"], cases);
  }
  return xml + "</testsuites>\n";
}

}  // namespace samewise::conformance
