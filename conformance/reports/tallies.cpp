#include "conformance/reports/tallies.hpp"

#include <fmt/ranges.h>

#include <array>
#include <map>

#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

struct Tally {
  std::array<int, 8> counts = {};
  int unjudged = 0;
  int differing = 0;  // Whole runs that break no bound, and still give other outputs.

  void add(const Result& result, const Report& report) {
    const Comparison* whole = result.nodes.empty() ? report.comparison_of(result.backend) : nullptr;
    const bool differs =
        passed(result.verdict) && whole != nullptr && whole->agreement == Agreement::differ;
    ++(differs ? differing : result.cause.is("not-judged") ? unjudged : (*this)[result.verdict]);
  }

  int& operator[](Verdict verdict) { return counts.at(static_cast<size_t>(verdict)); }

  std::string text() {
    std::vector<std::string> parts;
    const int passes = (*this)[Verdict::exact] + (*this)[Verdict::within_bound];
    if (passes > 0) parts.push_back(fmt::format("{} ok", passes));
    for (const Verdict verdict : {Verdict::drift, Verdict::error, Verdict::crash, Verdict::hang,
                                  Verdict::open, Verdict::declined}) {
      const int count = (*this)[verdict];
      if (count > 0) parts.push_back(fmt::format("{} {}", count, verdict_name(verdict)));
    }
    if (differing > 0) parts.push_back(fmt::format("{} differs", differing));
    if (unjudged > 0) parts.push_back(fmt::format("{} not judged", unjudged));
    return parts.empty() ? "-" : fmt::format("{}", fmt::join(parts, ", "));
  }
};

size_t place_in(std::vector<std::string>& list, const std::string& item) {
  const auto place = static_cast<size_t>(std::ranges::find(list, item) - list.begin());
  if (place == list.size()) list.push_back(item);
  return place;
}

// In `diff`, what keeps a subject with no failing result from having conformed; else "".
std::string diff_caveat(const Report& report, const SubjectInfo& subject, bool drifts) {
  const Comparison* whole = report.comparison_of(subject.name);
  if (whole == nullptr) return "";
  if (whole->agreement == Agreement::not_compared) return "was not compared on the whole model";
  if (whole->fails()) return "does not give the reference's outputs";
  if (drifts) return "has faults, but its outputs are within the tolerance";
  return report.is_failed_by_overflow() ? "has no fault, but the model overflows" : "";
}

std::string verdict_line(const Report& report, const SubjectInfo& subject, bool is_idle) {
  Tally tally;
  bool failed = false;
  bool drifts = false;
  bool has_known = false;
  for (const Result& result : report.results) {
    if (result.backend != subject.name) continue;
    tally.add(result, report);
    failed = failed || report.is_failed_by(result);
    drifts = drifts || (fails(result.verdict, report.strict) && !result.in_baseline);
    has_known = has_known || result.in_baseline;
  }
  const std::string caveat = diff_caveat(report, subject, drifts);
  const std::string share =
      report.shard ? fmt::format(" in shard {}/{}", report.shard->index, report.shard->count) : "";
  return fmt::format("{}{}{} {}{}: {}", subject.name, subject.version.empty() ? "" : " ",
                     subject.version,
                     failed               ? "does not conform"
                     : report.interrupted ? "has no failure so far"
                     : is_idle            ? "computed nothing, so it has not conformed"
                     : !caveat.empty()    ? caveat.c_str()
                     : has_known          ? "has only the findings of the baseline"
                                          : "conforms",
                     share, tally.text());
}

}  // namespace

Lines table_lines(const Report& report) {
  std::vector<std::string> groups;
  std::vector<std::string> subjects;
  for (const SubjectInfo& subject : report.subjects) place_in(subjects, subject.name);
  std::vector<std::vector<Tally>> tallies;
  for (const Result& result : report.results) {
    const sw_op_info* op = sw_op_by_name(result.op.c_str());
    const bool is_whole = report.command == "diff" && result.nodes.empty();
    const size_t row = place_in(
        groups, op != nullptr                                                 ? op->group
                : result.case_id.starts_with("onnx/") && result.nodes.empty() ? "ONNX nodes"
                : is_whole                                                    ? "whole model"
                : result.nodes.size() == 1                                    ? "other nodes"
                                                                              : "several nodes");
    tallies.resize(groups.size(), std::vector<Tally>(subjects.size()));
    tallies[row].at(place_in(subjects, result.backend)).add(result, report);
  }
  Lines lines = groups;
  lines.insert(lines.begin(), "");
  for (size_t column = 0; column < subjects.size(); ++column) {
    const size_t width = std::ranges::max(lines, {}, &std::string::size).size() + 3;
    for (size_t row = 0; row < lines.size(); ++row) {
      lines[row].resize(width, ' ');
      lines[row] += row == 0 ? subjects[column] : tallies[row - 1][column].text();
    }
  }
  return lines;
}

Lines verdict_lines(const Report& report) {
  const std::vector<std::string> idle = report.idle_subjects();
  Lines lines;
  for (const SubjectInfo& subject : report.subjects) {
    lines.push_back(verdict_line(report, subject, std::ranges::count(idle, subject.name) != 0));
  }
  return lines;
}

std::string harm_counts_line(const Report& report) {
  std::map<Harm, size_t, std::greater<>> counts;
  for (const Finding& finding : report.findings) ++counts[harm_of(finding)];
  std::vector<std::string> parts;
  for (const auto& [harm, count] : counts) {
    parts.push_back(harm == Harm::error ? counted(count, "error")
                                        : fmt::format("{} {}", count, harm_word(harm)));
  }
  return fmt::format("{}: {}.", counted(report.findings.size(), "finding"), fmt::join(parts, ", "));
}

}  // namespace samewise::conformance
