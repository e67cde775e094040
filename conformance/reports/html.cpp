// The report as one page of HTML: an overview that links to the findings, which are folded.
#include <fmt/ranges.h>

#include "conformance/reports/baseline.hpp"
#include "conformance/reports/conversion_text.hpp"
#include "conformance/reports/html_parts.hpp"
#include "conformance/reports/plots.hpp"
#include "conformance/reports/printable.hpp"
#include "conformance/reports/sentences.hpp"
#include "conformance/reports/wrapping.hpp"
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
  max-width: 72rem; margin: 1.5rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; margin: 0; } h2 { font-size: 1.15rem; margin: 1.6rem 0 .4rem; }
p { margin: .4rem 0; } a { color: inherit; }
.soft, figcaption, dt, label { color: var(--soft); } figcaption, label { font-size: .85rem; }
code, dd, pre { font: .84rem/1.6 ui-monospace, monospace; }
.scroll { overflow: auto; } .matrix { max-height: 21.2rem; }
table { border-collapse: separate; border-spacing: 0; white-space: nowrap; font-size: .92rem; }
th, td { padding: .2rem .7rem; text-align: left; border-bottom: 1px solid var(--line); }
thead th { position: sticky; top: 0; z-index: 1; background: var(--panel); }
tbody th { position: sticky; left: 0; font-weight: 400; background: var(--paper);
  max-width: min(22rem, 36vw); overflow: hidden; text-overflow: ellipsis; }
.count { text-align: right; }
.good { color: var(--good); background: var(--good-bg); }
.bad { color: var(--bad); background: var(--bad-bg); }
.warn { color: var(--warn); background: var(--warn-bg); }
.plain { color: var(--soft); background: var(--panel); }
.tag { border-radius: 4px; padding: .1rem .4rem; font-size: .85rem; font-weight: 600; }
ul { list-style: none; padding: 0; margin: 0; } li code { display: block; color: var(--soft); }
li, article { padding: .3rem 0; border-bottom: 1px solid var(--line); }
form { display: flex; flex-wrap: wrap; gap: .4rem .8rem; align-items: end; margin: .4rem 0; }
select { display: block; max-width: 10.5rem; }
.pick { padding: .3rem .6rem; background: var(--panel); scroll-margin-top: 9rem; }
.pick:not(:target) { display: none; }
.list { max-height: 78vh; overflow: auto; border-top: 1px solid var(--line); }
main { counter-reset: shown; } article { counter-increment: shown; }
.shown::before { content: counter(shown); }
article:has(:target) { display: block !important; }
article > details > summary { white-space: nowrap; overflow: hidden; text-overflow: ellipsis; }
article > details > div { padding: 0 1rem .6rem; scroll-margin-top: 2.4rem; }
[open] > summary .cause { display: none; }
summary { cursor: pointer; } main > details { margin: .5rem 0; }
dl, pre { margin: .5rem 0; padding: .5rem .8rem; background: var(--panel); border-radius: 4px; }
dl { display: grid; grid-template-columns: fit-content(35%) 1fr; gap: 0 1rem; align-items: baseline; }
dd { margin: 0; } pre { white-space: pre-wrap; }
figure { margin: .6rem 0; max-width: 52rem; } svg { width: 100%; }
svg text { fill: var(--soft); font-size: 11px; }
.grid { stroke: var(--line); } .bound { stroke: var(--ink); fill: none; stroke-dasharray: 4 3; }
.right { fill: var(--dot); } .wrong { fill: var(--bad); }
.total, .own, .bars, .ends { fill: none; stroke: var(--dot); } .bars { stroke-linecap: round; }
.total { stroke: var(--soft); stroke-linejoin: round; stroke-width: 1.2; }
.own { stroke-linecap: round; stroke-width: 3; } .noted { fill: var(--ink); }
.band { fill: var(--good-bg); } .ends { stroke: var(--good); stroke-width: 1.5; }
.column { fill: transparent; } .column:hover { fill: var(--soft); opacity: .3; }
svg a circle { stroke: var(--paper); stroke-width: .7; }
svg a text { fill: var(--ink); font-weight: 600; stroke: var(--paper); stroke-width: 3;
  paint-order: stroke; }
@media (max-width: 40rem) { article > details:not([open]) > summary { white-space: normal;
  max-height: 3.1em; } article > details > div { padding: 0; } }
@media print { .list, .matrix { max-height: none; } }
)";

constexpr size_t most_overview_items = 6;

bool has_backends(const Report& report) {
  return !report.conversion || !backend_subjects(report).empty();
}

std::string page_settings(const Report& report) {
  std::string text =
      report.command == "diff" ? report.model : fmt::format("level {}", level_name(report.level));
  text += fmt::format(", seed {}, suite {}, Samewise {}", report.seed, report.suite, sw_version());
  if (!report.ops.empty()) text += ", ops " + shortened(report.ops, 8);
  if (!report.case_id.empty()) text += ", case " + report.case_id;
  if (report.shard)
    text += fmt::format(", shard {} of {}", report.shard->index, report.shard->count);
  if (report.allow != 0)
    text += fmt::format(", allows {}", fmt::join(allow_names(report.allow), ", "));
  return escaped(report.strict ? text + ", strict" : text);
}

// The first few items, and the rest folded.
std::string folded_list(const std::vector<std::string>& items) {
  const auto list = [](auto first, auto last) {
    return fmt::format("<ul><li>{}</ul>\n", fmt::join(first, last, "\n<li>"));
  };
  if (items.size() <= most_overview_items) return list(items.begin(), items.end());
  const auto rest = items.begin() + most_overview_items;
  return list(items.begin(), rest) +
         fmt::format("<details><summary>{} more</summary>{}</details>\n", items.end() - rest,
                     list(rest, items.end()));
}

std::string overview_item(const Report& report, const FindingGroup& group) {
  const Finding& f = *group[0];
  const auto [what, pass] = cause_and_pass(f.cause);
  return fmt::format(
      "{}<a href=\"#{}\"><strong>{}</strong></a> <span class=\"soft\">{}</span> "
      "{}{}<code>{}</code>",
      finding_tags(report, f), anchor_of(report, f), escaped(shortened(ops_of(group), 4, ", ")),
      escaped(shortened(backends_of(group), 3, ", ") +
              (f.nodes.empty() ? "" : " " + place_text(f.nodes))),
      escaped(clipped(what, 300) + (pass.empty() ? "" : "; " + pass)),
      f.effect ? escaped(". Effect: " + effect_text(*f.effect)) : "", escaped(f.example));
}

// With a baseline, only the new ones.
std::string worst_findings(const Report& report, const Versions& versions) {
  std::vector<std::string> items;
  for (const FindingGroup& group : versions.alike_findings()) {
    if (is_new(*group[0]) && items.size() < most_overview_items)
      items.push_back(overview_item(report, group));
  }
  if (items.empty()) return "";
  return fmt::format("<h2>The worst {}findings</h2>\n{}",
                     report.baseline_note.empty() ? "" : "new ", folded_list(items));
}

std::string fixed_findings(const Report& report) {
  std::vector<std::string> items;
  for (const Finding& f : report.fixed) {
    items.push_back(
        fmt::format("<span class=\"tag good\">fixed</span> <strong>{}</strong> <span "
                    "class=\"soft\">{}</span> {}",
                    escaped(shown_op(f)), escaped(f.backend), escaped(cause_text(f.cause))));
  }
  return items.empty() ? ""
                       : fmt::format("<h2>Fixed ({})</h2>\n{}", items.size(), folded_list(items));
}

std::string page_summary(const Report& report, const PageFilters& filters,
                         const Versions& versions) {
  std::vector<std::string> lines = summary_lines(report);
  if (report.interrupted) lines.emplace_back(note::interrupted);
  std::string html;
  for (const std::string& line : lines) html += "<p><strong>" + escaped(line) + "</strong></p>\n";
  if (!report.baseline_note.empty())
    html += "<p><strong>" +
            filters.link(PageFilters::baseline, "new", escaped(report.baseline_note)) +
            "</strong></p>\n";
  if (is_conversion_judged(report)) {
    for (const std::string& text :
         {conversion_summary(report), repair_or_hint(report, "--fix FILE")})
      html += text.empty() ? "" : "<p>" + escaped(text) + "</p>\n";
  }
  if (has_backends(report)) html += subject_table(report, filters);
  for (const std::string& line : versions.summary()) {
    html += "<p>" + filters.link(PageFilters::version, "not in every version", escaped(line)) +
            "</p>\n";
  }
  std::set<Harm, std::greater<>> harms;
  for (const Finding& finding : report.findings) harms.insert(harm_of(finding));
  if (report.command == "diff" || harms.empty()) return html;
  html += "<p class=\"soft\"><small>The counts are of findings.";
  for (const Harm harm : harms) html += " " + escaped(harm_title(harm)) + ".";
  return html + "</small></p>\n";
}

std::string page_notes(const Report& report) {
  std::vector<std::string> items;
  for (const std::string& text : report.notes) {
    if (text != report.baseline_note && text != note::interrupted) items.push_back(escaped(text));
  }
  return items.empty() ? "" : "<h2>Notes</h2>\n" + folded_list(items);
}

// All are folded but that of the subject with the worst finding.
std::string model_plots(const Report& report) {
  std::string html;
  for (const SubjectInfo& subject : report.subjects) {
    const std::string plot = model_plot(report.node_errors, subject.name);
    if (plot.empty()) continue;
    const bool is_first = !report.findings.empty() && report.findings[0].backend == subject.name;
    html += fmt::format("<details{}><summary>{}</summary>{}</details>\n", is_first ? " open" : "",
                        escaped(subject.name), plot);
  }
  return html.empty() ? "" : "<h2>Error along the model</h2>\n" + html;
}

// With no backend, the list of all findings is ranked and near the top, so it needs no overview.
std::string page_overview(const Report& report, const PageFilters& filters,
                          const Versions& versions) {
  std::string plots = conversion_plots(report);
  if (!plots.empty()) plots.insert(0, "<h2>Along the converted model</h2>\n");
  std::string middle = fixed_findings(report) + page_notes(report) + plots;
  if (!has_backends(report)) return middle;
  return worst_findings(report, versions) + middle + "<h2>Backends against ops</h2>\n" +
         op_matrix(report, filters) + model_plots(report);
}

std::string finding_list(const Report& report, const PageFilters& filters,
                         const Versions& versions) {
  if (report.findings.empty()) return "";
  std::string html =
      fmt::format("<h2 id=\"findings\">All findings ({})</h2>\n{}<div class=\"list\">\n",
                  report.findings.size(), filters.form());
  for (const Finding& finding : report.findings)
    html += finding_article(report, finding, filters, versions);
  return html + fmt::format(
                    "</div>\n<p class=\"soft\"><span class=\"shown\"></span> of {} shown. To "
                    "search their text, use the browser&#39;s Find.</p>\n",
                    report.findings.size());
}

}  // namespace

std::string html_report(const Report& report) {
  const char* const headlines[] = {"no failure", "failures", "not all was compared"};
  const char* const headline = report.interrupted                 ? "interrupted"
                               : failed_repair(report) != nullptr ? "no fix was written"
                                                                  : headlines[report.exit_status()];
  const Versions versions(report);
  const PageFilters filters(report, versions);
  return fmt::format(
             "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
             "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
             "<meta http-equiv=\"Content-Security-Policy\" "
             "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
             "<title>samewise {0}: {1}</title>\n<style>{2}{3}</style>\n<main><h1>samewise {0}: "
             "{1}</h1>\n"
             "<p class=\"soft\">{4}</p>\n",
             report.command, headline, page_style, filters.style(), page_settings(report)) +
         page_summary(report, filters, versions) + page_overview(report, filters, versions) +
         finding_list(report, filters, versions) + "</main></html>\n";
}

}  // namespace samewise::conformance
