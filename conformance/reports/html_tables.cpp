// The page's tables of counts.
#include <fmt/ranges.h>

#include "conformance/reports/conversion_text.hpp"
#include "conformance/reports/html_parts.hpp"
#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"

namespace samewise::conformance {
namespace {

// The results of one backend, for one op or for all.
struct PageTally {
  int passed = 0;
  int declined = 0;
  int unjudged = 0;
  int open = 0;
  int tolerated = 0;  // By `--tolerance`.
  int known = 0;
  int failed = 0;

  void add(const Result& result, const Report& report) {
    ++(conformance::passed(result.verdict)   ? passed
       : result.cause.is("not-judged")       ? unjudged
       : result.verdict == Verdict::declined ? declined
       : report.is_failed_by(result)         ? failed
       : result.in_baseline                  ? known
       : result.verdict == Verdict::open     ? open
                                             : tolerated);
  }
  int differing() const { return failed + known + tolerated + open; }
  const char* style() const {
    return failed > 0 ? "bad" : differing() > 0 ? "warn" : passed > 0 ? "good" : "soft";
  }
  // The worst first.
  std::vector<std::string> counts() const {
    std::vector<std::string> parts;
    for (const auto& [count, word] : {std::pair(failed, "fail"),
                                      {known, "known"},
                                      {tolerated, "tolerated"},
                                      {open, "open"},
                                      {passed, "pass"},
                                      {declined, "declined"},
                                      {unjudged, "not judged"}}) {
      if (count > 0) parts.push_back(fmt::format("{} {}", count, word));
    }
    if (parts.empty()) parts.emplace_back("no cases");
    return parts;
  }
  std::string text() const { return fmt::format("{}", fmt::join(counts(), ", ")); }
  std::string short_text() const {
    return differing() > 0 ? fmt::format("{} of {}", counts()[0], differing() + passed)
                           : counts()[0];
  }
};

struct MatrixCell {
  PageTally tally;
  const Finding* worst = nullptr;
};

struct MatrixRow {
  std::string name;
  std::map<std::string, MatrixCell> cells;  // By subject.
  const Finding* worst = nullptr;           // The report's findings are in order, and so are these.
};

// "MaxPool" and "max_pool" share a row.
std::string row_key(std::string name) {
  std::erase(name, '_');
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name;
}

std::string name_without_finding(const Report& report, const Result& result) {
  if (!result.onnx_op.empty()) return result.onnx_op;
  if (report.command == "diff") return result.nodes.empty() ? "whole model" : shown_op(result);
  if (std::string op = onnx_op_in(result.case_id); !op.empty()) return op;
  return result.op.empty() ? result.case_id.substr(0, result.case_id.find('/')) + " cases"
                           : result.op;
}

std::map<std::string, MatrixRow> matrix_rows(const Report& report) {
  std::map<std::pair<std::string, std::string>, const Finding*> own_findings;
  std::map<std::string, const Finding*> any_findings;  // Of any subject, by case.
  for (const Finding& finding : report.findings) {
    for (const std::string& id : finding.case_ids) {
      own_findings.emplace(std::pair(finding.backend, id), &finding);
      any_findings.emplace(id, &finding);
    }
  }
  std::map<std::string, MatrixRow> rows;
  for (const Result& result : report.results) {
    if (report.conversion && is_of_conversion(result)) continue;
    const auto own = own_findings.find({result.backend, result.case_id});
    const auto any = any_findings.find(result.case_id);
    const Finding* finding = own != own_findings.end() ? own->second : nullptr;
    // A case stays in the row in which another subject fails it, so that the two can be compared.
    const std::string name = finding != nullptr          ? shown_op(*finding)
                             : any != any_findings.end() ? shown_op(*any->second)
                                                         : name_without_finding(report, result);
    MatrixRow& row = rows[row_key(name)];
    // ONNX's capitals come before our small letters.
    if (row.name.empty() || name < row.name) row.name = name;
    MatrixCell& cell = row.cells[result.backend];
    cell.tally.add(result, report);
    if (finding == nullptr) continue;
    if (cell.worst == nullptr || finding < cell.worst) cell.worst = finding;
    if (row.worst == nullptr || finding < row.worst) row.worst = finding;
  }
  return rows;
}

std::string matrix_table(const Report& report, const PageFilters& filters,
                         const std::vector<const MatrixRow*>& rows) {
  std::string html = "<div class=\"scroll matrix\" tabindex=\"0\"><table><thead><tr><th>Op";
  const std::vector<SubjectInfo> subjects = backend_subjects(report);
  for (const SubjectInfo& subject : subjects) html += "<th>" + escaped(subject.name);
  html += "<tbody>\n";
  for (const MatrixRow* row : rows) {
    html += "<tr><th>" + filters.link(PageFilters::op,
                                      row->worst != nullptr ? shown_op(*row->worst) : "",
                                      escaped(row->name));
    for (const SubjectInfo& subject : subjects) {
      const auto found = row->cells.find(subject.name);
      const MatrixCell cell = found != row->cells.end() ? found->second : MatrixCell();
      std::string text = cell.tally.short_text();
      if (cell.worst != nullptr)
        text = fmt::format("<a href=\"#{}\">{}</a>", anchor_of(report, *cell.worst), text);
      html += fmt::format(R"(<td class="{}" title="{}">{})", cell.tally.style(), cell.tally.text(),
                          text);
    }
    html += '\n';
  }
  return html + "</table></div>\n";
}

}  // namespace

std::string subject_table(const Report& report, const PageFilters& filters) {
  std::map<Harm, std::map<std::string, int>, std::greater<>> counts;
  for (const Finding& finding : report.findings)
    ++counts[report.command == "diff" ? Harm::unmeasured : harm_of(finding)][finding.backend];
  std::map<std::string, PageTally> tallies;
  for (const Result& result : report.results) tallies[result.backend].add(result, report);

  std::string html = "<div class=\"scroll\"><table><thead><tr><th>Subject<th>Version";
  for (const auto& [harm, by_subject] : counts) {
    const std::string word(harm_word(harm));
    html += report.command == "diff"
                ? "<th class=\"count\">Findings"
                : fmt::format("<th class=\"count\" title=\"{}\">{}", escaped(harm_title(harm)),
                              filters.link(PageFilters::harm, word, escaped(word)));
  }
  html += "<th>Cases<th>Device<tbody>\n";
  for (const SubjectInfo& subject : backend_subjects(report)) {
    html += fmt::format("<tr><th>{}<td>{}",
                        filters.link(PageFilters::subject, subject.name, escaped(subject.name)),
                        escaped(subject.version));
    for (auto& [harm, by_subject] : counts) {
      const int count = by_subject[subject.name];
      html += fmt::format("<td class=\"count{}\">{}",
                          count == 0             ? " soft"
                          : harm == Harm::severe ? " bad"
                                                 : "",
                          count);
    }
    const PageTally& tally = tallies[subject.name];
    html += fmt::format("<td class=\"{}\">{}<td class=\"soft\">{}\n", tally.style(), tally.text(),
                        escaped(subject.device));
  }
  return html + "</table></div>\n";
}

std::string op_matrix(const Report& report, const PageFilters& filters) {
  const std::map<std::string, MatrixRow> rows = matrix_rows(report);
  std::vector<const MatrixRow*> failing;
  std::vector<const MatrixRow*> others;
  for (const auto& [key, row] : rows) {
    const auto has_failure = [](const auto& cell) { return cell.second.tally.differing() > 0; };
    (std::ranges::any_of(row.cells, has_failure) ? failing : others).push_back(&row);
  }
  std::ranges::stable_sort(failing, {}, &MatrixRow::worst);
  std::string html;
  if (!failing.empty()) {
    html = fmt::format(
        "<p class=\"soft\">{} with a finding, the worst first. The counts are of cases.</p>{}",
        counted(failing.size(), "op"), matrix_table(report, filters, failing));
  }
  if (others.empty()) return html;
  return html + fmt::format("<details><summary>{} with no finding</summary>{}</details>\n",
                            counted(others.size(), "op"), matrix_table(report, filters, others));
}

}  // namespace samewise::conformance
