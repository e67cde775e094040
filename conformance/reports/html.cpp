// The report as one page of HTML.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "conformance/judge/numbers.hpp"
#include "conformance/reports/plots.hpp"
#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"
#include "conformance/reports/writers.hpp"

namespace samewise::conformance {
namespace {

constexpr std::string_view page_style = R"(
:root { color-scheme: light dark; --ink: #1c2128; --soft: #59636e; --line: #d6dce3; --paper: #fff;
  --panel: #f5f7f9; --good: #17692f; --good-bg: #e3f5e8; --bad: #b3202c; --bad-bg: #fde8ea;
  --warn: #7d5200; --warn-bg: #fdf1cf; --dot: #2a6fc9; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e9ef; --soft: #9aa5b1; --line: #39414b;
  --paper: #12161b; --panel: #1b2129; --good: #72d58c; --good-bg: #16301e; --bad: #ff8f96;
  --bad-bg: #401a1e; --warn: #ecc257; --warn-bg: #372c0f; --dot: #6cabf7; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; margin-bottom: .2rem; } h2 { font-size: 1.2rem; margin-top: 2rem; }
h3 { font-size: 1rem; margin: 0; } p { margin: .4rem 0; } a { color: inherit; }
.soft, figcaption, dt { color: var(--soft); } figcaption { font-size: .85rem; }
code, dd { font: .86rem/1.6 ui-monospace, monospace; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; overflow-wrap: normal; }
th, td { padding: .2rem .8rem; text-align: left; border-bottom: 1px solid var(--line); }
tbody th { font-weight: 400; } tr.group th { font-weight: 600; background: var(--panel); }
.good { color: var(--good); background: var(--good-bg); }
.bad { color: var(--bad); background: var(--bad-bg); }
.warn { color: var(--warn); background: var(--warn-bg); }
.tag { border-radius: 4px; padding: .1rem .45rem; margin-right: .4rem; font-weight: 600; }
article { border: 1px solid var(--line); border-radius: 6px; padding: .8rem 1rem; margin: .8rem 0; }
article:target { border-color: var(--ink); }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem; margin: .5rem 0;
  padding: .5rem .8rem; background: var(--panel); border-radius: 4px; align-items: baseline; }
dd { margin: 0; } summary { cursor: pointer; color: var(--soft); }
figure { margin: .6rem 0; } svg { width: 100%; } svg text { fill: var(--soft); font-size: 11px; }
.grid { stroke: var(--line); } .bound { stroke: var(--ink); fill: none; stroke-dasharray: 4 3; }
.right { fill: var(--dot); } .wrong { fill: var(--bad); }
)";

// The results of one backend, for one op or for all.
struct PageTally {
  int passed = 0;
  int declined = 0;
  int unjudged = 0;
  int tolerated = 0;  // Open, or in the baseline.
  int failed = 0;

  void add(const Result& result, const Report& report) {
    ++(conformance::passed(result.verdict)   ? passed
       : result.cause.is("not-judged")       ? unjudged
       : result.verdict == Verdict::declined ? declined
       : report.is_failed_by(result)         ? failed
                                             : tolerated);
  }
  const char* style() const {
    return failed > 0 ? "bad" : tolerated > 0 ? "warn" : passed > 0 ? "good" : "soft";
  }
  std::string text() const {
    std::vector<std::string> parts;
    if (failed > 0) parts.push_back(fmt::format("{} fail", failed));
    if (tolerated > 0) parts.push_back(fmt::format("{} open or known", tolerated));
    if (passed > 0) parts.push_back(fmt::format("{} pass", passed));
    if (declined > 0) parts.push_back(fmt::format("{} declined", declined));
    if (unjudged > 0) parts.push_back(fmt::format("{} not judged", unjudged));
    return parts.empty() ? "no cases" : fmt::format("{}", fmt::join(parts, ", "));
  }
};

std::string page_summary(const Report& report) {
  std::string html = "<table><tr><th>Backend<th>Version<th>Device<th>Results\n";
  for (const SubjectInfo& subject : report.subjects) {
    PageTally tally;
    for (const Result& result : report.results) {
      if (result.backend == subject.name) tally.add(result, report);
    }
    html +=
        fmt::format("<tr><td>{}<td>{}<td>{}<td class=\"{}\">{}\n", escaped(subject.name),
                    escaped(subject.version), escaped(subject.device), tally.style(), tally.text());
  }
  return "<div class=\"scroll\">" + html + "</table></div>\n";
}

std::string op_row(const Report& report, const std::string& op,
                   const std::map<std::string, PageTally>& by_backend) {
  std::string html = "<tr><th>" + (op.empty() ? "several nodes" : escaped(op));
  for (const SubjectInfo& subject : report.subjects) {
    const auto found = by_backend.find(subject.name);
    const PageTally tally = found != by_backend.end() ? found->second : PageTally{};
    const auto finding = std::ranges::find_if(
        report.findings, [&](const Finding& f) { return f.backend == subject.name && f.op == op; });
    html += fmt::format("<td class=\"{}\">{}", tally.style(),
                        finding == report.findings.end()
                            ? tally.text()
                            : fmt::format("<a href=\"#finding-{}\">{}</a>",
                                          finding - report.findings.begin() + 1, tally.text()));
  }
  return html + "\n";
}

std::string op_table(const Report& report) {
  std::map<std::string, std::map<std::string, PageTally>> tallies;
  for (const Result& r : report.results) tallies[r.op][r.backend].add(r, report);
  std::vector<std::pair<std::string, std::string>> groups;  // A name, and its rows.
  const auto add_row = [&](const std::string& group, const std::string& op) {
    if (!tallies.contains(op)) return;
    auto found = std::ranges::find_if(groups, [&](const auto& g) { return g.first == group; });
    if (found == groups.end()) found = groups.insert(found, {group, ""});
    found->second += op_row(report, op, tallies[op]);
  };
  for (uint64_t i = 0; sw_op_at(i) != nullptr; ++i) add_row(sw_op_at(i)->group, sw_op_at(i)->name);
  add_row("graphs", "");

  std::string html = "<div class=\"scroll\"><table><thead><tr><th>Op";
  for (const SubjectInfo& subject : report.subjects) html += "<th>" + escaped(subject.name);
  html += "<tbody>\n";
  for (const auto& [group, rows] : groups) {
    html += fmt::format("<tr class=\"group\"><th colspan=\"{}\">{}\n{}", report.subjects.size() + 1,
                        group, rows);
  }
  return html + "</table></div>\n";
}

std::string term(std::string_view name, const std::string& text) {
  return text.empty() ? "" : fmt::format("<dt>{}<dd>{}\n", escaped(name), escaped(text));
}

std::string tensor_term(const std::string& name, const Tensor& tensor) {
  constexpr int64_t most = 64;
  const std::string text = tensor_text(tensor, most);
  return term(name, tensor.count() > most ? text
                                          : fmt::format("{} {}: {}", dtype_name(tensor.dtype()),
                                                        shape_text(tensor.shape()), text));
}

std::string smallest_input(const Finding& finding) {
  const Case& c = finding.smallest;
  if (c.nodes.empty()) return "";
  const auto name_of = [](const Ref& ref) {
    if (ref.is_source()) return fmt::format("x{}", ref.index);
    return ref.index == 0 ? fmt::format("v{}", ref.node)
                          : fmt::format("v{}.{}", ref.node, ref.index);
  };
  constexpr size_t most_lines = 24;
  std::string html;
  for (size_t i = 0; i < std::min(c.sources.size(), most_lines); ++i) {
    html += tensor_term(fmt::format("x{}{}", i, c.sources[i].is_constant ? " (constant)" : ""),
                        c.sources[i].tensor);
  }
  for (size_t i = 0; i < std::min(c.nodes.size(), most_lines); ++i) {
    std::vector<std::string> arguments;
    for (const Ref& input : c.nodes[i].inputs) arguments.push_back(name_of(input));
    for (const Attribute& a : c.nodes[i].attributes) {
      arguments.push_back(a.name + "=" + attribute_text(c.nodes[i], a, 17));
    }
    html += term(fmt::format("v{}", i),
                 fmt::format("{}({})", op_name(c.nodes[i].op), fmt::join(arguments, ", ")));
  }
  for (size_t i = 0; i < std::min({finding.expected.size(), c.outputs.size(), most_lines}); ++i) {
    html += tensor_term(name_of(c.outputs[i]) + " expected", finding.expected[i]);
    if (i < finding.actual.size())
      html += tensor_term(name_of(c.outputs[i]) + " got", finding.actual[i]);
  }
  return "<p class=\"soft\">The smallest input found that shows it:</p><dl>" + html + "</dl>\n";
}

std::string finding_article(const Report& report, const Finding& f, size_t number) {
  std::string html = fmt::format(
      "<article id=\"finding-{}\"><h3><span class=\"tag {}\">{}{}</span>{} &middot; {} "
      "<span class=\"soft\">{}</span></h3>\n<p>{} <code class=\"soft\">{}</code></p>\n"
      "<p><code>{}</code></p>\n",
      number, fails(f.verdict, report.strict) && !f.in_baseline ? "bad" : "warn",
      verdict_name(f.verdict), f.in_baseline ? ", in the baseline" : "", escaped(f.backend),
      f.op.empty() ? "several nodes" : escaped(f.op),
      escaped(fmt::format("{}", fmt::join(f.types, " "))), escaped(cause_text(f.cause)),
      escaped(f.cause.id()), escaped(f.example));
  html += smallest_input(f) + function_plot(f.samples);
  html += "<dl>" + term("nodes", fmt::format("{}", fmt::join(f.nodes, ", "))) +
          term("effect", f.effect ? effect_text(*f.effect) : "") + term("repro", f.repro_command) +
          term("file", f.repro_file) + "</dl>\n";
  if (f.nodes.empty() && f.case_ids.size() > 1) {
    html += fmt::format("<details><summary>{} cases</summary><code>", f.case_ids.size());
    for (const std::string& id : f.case_ids) html += escaped(id) + "<br>";
    html += "</code></details>\n";
  }
  return html + "</article>\n";
}

std::string page_settings(const Report& report) {
  std::string text =
      report.command == "diff" ? report.model : fmt::format("level {}", level_name(report.level));
  text += fmt::format(", seed {}, suite {}, Samewise {}", report.seed, report.suite, sw_version());
  if (report.shard)
    text += fmt::format(", shard {} of {}", report.shard->index, report.shard->count);
  if (report.allow != 0)
    text += fmt::format(", allows {}", fmt::join(allow_names(report.allow), ", "));
  return escaped(report.strict ? text + ", strict" : text);
}

}  // namespace

std::string html_report(const Report& report) {
  const char* const headlines[] = {"no failure", "failures", "not all was compared"};
  std::string html = fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" "
      "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
      "<title>samewise {0}: {1}</title>\n<style>{2}</style>\n<h1>samewise {0}: {1}</h1>\n"
      "<p class=\"soft\">{3}</p>\n",
      report.command, report.interrupted ? "interrupted" : headlines[report.exit_status()],
      page_style, page_settings(report));
  for (const std::string& line : summary_lines(report)) {
    html += "<p><strong>" + escaped(line) + "</strong></p>\n";
  }
  html += page_summary(report);
  for (const std::string& note : report.notes) html += "<p>" + escaped(note) + "</p>\n";
  if (!report.findings.empty())
    html += fmt::format("<h2>Findings ({})</h2>\n", report.findings.size());
  for (size_t i = 0; i < report.findings.size(); ++i) {
    html += finding_article(report, report.findings[i], i + 1);
  }
  for (const SubjectInfo& subject : report.subjects) {
    const std::string plot = model_plot(report.node_errors, subject.name);
    if (plot.empty()) continue;
    html += fmt::format("<h2>Error along the model: {}</h2>\n{}", escaped(subject.name), plot);
  }
  return html + "<h2>Backends against ops</h2>\n" + op_table(report) + "</html>\n";
}

}  // namespace samewise::conformance
